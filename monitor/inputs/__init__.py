"""Turns messages and files, as users have them, into validated events."""
