"""The `monitor` command line. Start at `COMMANDS`: each command is in the module of its name.

Only the chosen command's module is imported. That keeps start-up quick, and keeps Kafka and Redis
clients out of the commands that only read files.
"""

import gc
import io
import os
import signal
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from monitor.cli.options import ConfigOption, DataOption, global_config, global_data

#: Each command's help text. It is kept here so that `monitor --help` imports none of them.
COMMANDS = {
    "demo": "Watch simulated live traffic go through an incident. Needs no services.",
    "replay": "Run files of predictions and labels through the worker's pipeline, in memory.",
    "compare": "Say which model or version in files is better, and where it is worse.",
    "plan": "Find the threshold that keeps an error rate, and the reviewers that it takes.",
    "explain": "Name the slice of traffic that accounts for a change, in files or a deployment.",
    "check": "Show how the first rows of files are read and graded, and why any are refused.",
    "report": "Report on a running deployment.",
    "serve": "Run the whole service in one process, on a folder. It takes events over HTTP.",
    "worker": ("Run the service on Kafka and Redis, as one of any number of workers."),
    "send": "Send files of predictions and labels to a running deployment.",
    "notify": "Check notify.urls, or send them a test alert.",
    "evict": "Retire junk models at once, to make room under limits.models.",
    "hold": "Send a slice of a model's requests to people for a while, or list or lift holds.",
    "ack": "Say that you are dealing with an alert, or list the alerts that are firing.",
    "baseline": "Show or change what drift is measured against.",
    "migrate": "Copy the workers' state from another Redis, such as one node's into a cluster.",
}

#: The commands that take `--data`, because they use a running deployment or are one.
_WITH_DATA = {"serve", "report", "plan", "explain", "send", "evict", "baseline", "hold", "ack"}


class _LazyGroup(TyperGroup):
    """Lists a placeholder for each command, and swaps in the real one when it is chosen."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name, summary in COMMANDS.items():
            self.add_command(TyperCommand(name, help=summary))

    # Click's types are spelt `Any`, because some releases of Typer have a private copy of Click.
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name = args[0]
        if name in ("worker", "serve"):
            # A container's first process ignores SIGTERM unless it has a handler. This one covers
            # the worker's slow imports, until the service installs its own.
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        if name in COMMANDS:
            self.add_command(_load(name))
        return super().resolve_command(ctx, args)


def _load(name: str) -> Any:
    """Import a command: a function, or a `Typer` of subcommands, named like its module."""
    command = getattr(import_module(f"monitor.cli.{name}"), name)
    parent = typer.Typer()
    if isinstance(command, typer.Typer):
        parent.add_typer(command, name=name, help=COMMANDS[name])
    else:
        parent.command(name, help=COMMANDS[name])(command)
    loaded: Any = typer.main.get_group(parent).commands[name]
    if name in _WITH_DATA:
        for each in getattr(loaded, "commands", {name: loaded}).values():
            each.params += _data_option()
    return loaded


def _data_option() -> list[Any]:
    holder = typer.Typer(add_completion=False)

    @holder.command()
    def _declare(data: DataOption = None) -> None:
        """Typer makes options only from a function's parameters."""

    return list(typer.main.get_command(holder).params)


app = typer.Typer(
    cls=_LazyGroup, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"confidence-monitor {version('confidence-monitor')}")
        raise typer.Exit


_VERSION = typer.Option(
    "--version", callback=_show_version, is_eager=True, help="Show the version and exit."
)


@app.callback()
def _remember_config(
    config: ConfigOption = None, version: Annotated[bool, _VERSION] = False
) -> None:
    """Tells you when a model's confidence stops being true, and which requests need a person."""
    global_config[:] = [config] if config else []
    global_data.clear()


def main() -> None:
    # Our arrays are too small to gain from BLAS threads, which use CPU even while idle. This must
    # be set before numpy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Batches are millions of small objects with no reference cycles among them. At its default
    # threshold, the garbage collector would spend much of the run scanning them for nothing.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that lacks a character gets its escape, as on standard error.
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="monitor")
