"""A network as a value: its stages, their parameters, and the passes through them."""
