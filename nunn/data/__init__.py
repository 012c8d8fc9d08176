"""Arrays, labels and row weights, checked once on the way in."""
