"""Pictures of networks and of loss curves, drawn from plain numbers."""
