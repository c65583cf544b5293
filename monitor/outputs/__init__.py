"""Ways to show a snapshot."""
