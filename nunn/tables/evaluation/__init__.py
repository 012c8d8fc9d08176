"""Splits that avoid leakage, held-out scores, intervals and permutation importance."""
