"""`monitor worker`."""

import typer

from monitor.cli.common import ConfigOption, settings_from


def worker(config: ConfigOption = None) -> None:
    """Run the service: consume predictions and labels, escalate, alert, and serve /metrics."""
    settings = settings_from(config)

    from monitor.worker.service import run

    raise typer.Exit(run(settings))
