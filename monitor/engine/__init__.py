"""Runs the pure core against a store. The worker, replay and the demo all go through here."""
