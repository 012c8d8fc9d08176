"""Parsers that turn the text of cells into numbers. They know nothing of models."""
