"""Generated features: arithmetic of pairs of numbers, and target means of sets of columns."""
