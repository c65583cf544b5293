"""Watches whether a model's confidence is true, and picks the requests a person should see."""
