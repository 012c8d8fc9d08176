"""Pictures of networks and of cost curves, drawn from plain numbers."""
