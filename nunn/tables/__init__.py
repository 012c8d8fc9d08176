"""Models of raw tables: what each column is, how it becomes numbers, and how to train on it."""
