"""The `monitor` command. Each command imports what it needs when it runs, to start quickly."""

import os

import typer

from monitor.cli import common
from monitor.cli.baseline import baseline
from monitor.cli.check import check
from monitor.cli.compare import compare
from monitor.cli.demo import demo
from monitor.cli.replay import replay
from monitor.cli.report import report
from monitor.cli.send import send
from monitor.cli.worker import worker

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def _before(config: common.ConfigOption = None) -> None:
    """Tells you when a model's confidence stops being true, and which requests need a person."""
    common.before_command[:] = [config] if config else []


app.command()(demo)
app.command()(replay)
app.command()(compare)
app.command()(check)
app.command()(report)
app.command()(worker)
app.command()(send)
app.add_typer(baseline, name="baseline")


def main() -> None:
    # The arrays are small, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    app(prog_name="monitor")
