"""Simulated traffic with an incident, run in memory or published to Kafka."""

from pathlib import Path

#: What the simulated models are monitored with, here or by real workers.
SETTINGS = Path(__file__).with_name("settings.toml")
