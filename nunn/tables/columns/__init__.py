"""Column types, and the schema that turns a table's cells into features and targets."""
