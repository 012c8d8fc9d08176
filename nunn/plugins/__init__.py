"""Finding plugins, and choosing among what they register."""
