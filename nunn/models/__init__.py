"""`MlpMatrixNN`, and what it shares with the teaching models."""
