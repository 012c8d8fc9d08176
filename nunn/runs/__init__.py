"""A run trains all the networks of one model, from a config and data."""
