"""The models, and how they are trained and saved."""
