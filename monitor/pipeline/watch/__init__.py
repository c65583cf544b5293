"""Watches each model for drift: baselines, tests and alerts, as pure functions of its sums."""
