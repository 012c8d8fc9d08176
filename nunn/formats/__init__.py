"""Opening model files, and writing models in other programs' formats."""
