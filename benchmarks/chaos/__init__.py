"""Sends traffic through real workers while everything round them fails, then checks the counts.

Run it with `make chaos SEED=1`. The seed fixes the events and the order of the faults; where
each fault lands depends on timing.
"""
