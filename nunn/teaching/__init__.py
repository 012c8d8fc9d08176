"""The two models that show backpropagation in plain Python floats."""
