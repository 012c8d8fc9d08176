"""A whole model as a graph of a few operations, which prediction and every export follow."""
