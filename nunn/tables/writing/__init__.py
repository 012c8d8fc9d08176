"""How cells are written: one module for each kind of value, and the reader that applies them."""
