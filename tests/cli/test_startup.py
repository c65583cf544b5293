"""Each command imports only what it needs, and in the right order."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from monitor.cli import COMMANDS, app

SERVICES = {"faust", "aiokafka", "redis", "plotly", "pyarrow"}


def run_main(prelude, *arguments):
    code = f"import atexit, os, signal, sys\n{prelude}\nfrom monitor.cli import main\nmain()"
    env = {name: value for name, value in os.environ.items() if name != "OPENBLAS_NUM_THREADS"}
    row = '{"id": 1, "model": "m", "confidence": 0.4, "correct": true}'
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(
        command, input=row, env=env, capture_output=True, text=True, check=True, timeout=60
    )


def on_import(module, action):
    return f"sys.addaudithook(lambda e, a: e == 'import' and a[0] == {module!r} and {action})"


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [(["--help"], SERVICES | {"numpy", "pydantic"}), (["replay", "--json", "-"], SERVICES)],
)
def test_unneeded_libraries_are_not_imported(arguments, unwanted):
    result = run_main("atexit.register(lambda: print(*sys.modules, file=sys.stderr))", *arguments)
    imported = set(result.stderr.split())
    assert "typer" in imported and not imported & unwanted


def test_blas_threads_are_limited_before_numpy_loads():
    prelude = on_import("numpy", "print(os.getenv('OPENBLAS_NUM_THREADS'), file=sys.stderr)")
    assert set(run_main(prelude, "replay", "--json", "-").stderr.split()) == {"1"}


def test_the_worker_exits_cleanly_on_sigterm_during_its_imports():
    prelude = on_import("monitor.config", "signal.raise_signal(signal.SIGTERM)")
    assert run_main(prelude, "worker", "--help").stdout == ""


#: Forgetting our own modules makes each command the first, but spares loading libraries again.
LOAD_EACH = """
import sys
for name in sys.argv[1:]:
    for module in [module for module in sys.modules if module.split(".")[0] == "monitor"]:
        del sys.modules[module]
    from monitor.cli import app
    app([name, "--help"], prog_name="monitor", standalone_mode=False)
"""


def test_every_command_loads_by_itself():
    shown = subprocess.check_output([sys.executable, "-c", LOAD_EACH, *COMMANDS], text=True)
    assert [name for name in COMMANDS if f"monitor {name} [OPTIONS]" not in shown] == []


def test_a_mistyped_command_is_an_error():
    result = CliRunner().invoke(app, ["repaly"])
    assert result.exit_code == 2 and "No such command" in result.stderr


def test_the_version_is_that_of_the_package():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    result = CliRunner().invoke(app, ["--version"])
    assert (result.exit_code, result.stdout) == (0, f"confidence-monitor {project['version']}\n")


def test_a_terminal_that_knows_only_ascii_gets_escapes():
    result = run_main("sys.stdout.reconfigure(encoding='ascii')", "check", "-")
    assert "\\u2192 confidence 0.4" in result.stdout
