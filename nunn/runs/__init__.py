"""A run trains all the networks of one model, from a recipe and data."""
