"""What happens before training: the schema is inferred, and validation rows are set aside."""
