"""The package works outside the checkout, with only the dependencies that it declares."""

import os
import re
import shlex
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.services import free_port, venvs, wait_for

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    venvs.create(folder)
    return folder


def test_the_venv_has_none_of_the_tests_own_dependencies(venv):
    code = "from importlib.metadata import distributions as d; print(*(x.name for x in d()))"
    names = subprocess.check_output([venv / "bin/python", "-I", "-c", code], text=True).split()
    assert "numpy" in names
    assert not {"pandas", "polars", "scipy", "pytest", "psutil", "pip"} & set(names)


def test_the_demo_and_the_worker_run_once_installed_from_git(venv, deploy):
    subprocess.run([*venvs.pip(venv), "install", f"git+{ROOT.as_uri()}"], cwd=venv, check=True)
    deployment = deploy(program=venv / "bin/monitor")
    worker = deployment.worker(wait=False)
    assert "[models" in deployment.run("demo", "--settings").stdout
    assert "ALERT" in deployment.run("demo", "--speed", 10_000, "--port", 0).stdout

    worker.wait_until_ready()
    deployment.produce("predictions", [{"id": 1, "model": "installed", "confidence": 0.1}])
    wait_for(lambda: "installed" in worker.get("/")[1], "the report page", every=1)
    assert [event["id"] for event in deployment.read("escalations")] == ["1"]
    assert worker.stop() == 0


def test_the_readmes_first_steps_work_as_written(venv, deploy, redis_url):
    """Only the addresses differ."""
    deployment, port = deploy(), free_port()
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    on_one_process, on_kafka = re.findall(r"```sh\n(.*?)```", readme, re.DOTALL)[:2]
    # Other tests share the servers, so the worker needs topics and a prefix of its own.
    apart = "".join(
        f"export {name}={shlex.quote(value)}\n"
        for name, value in deployment.environment().items()
        if name.startswith("MONITOR_") and not name.endswith(("BROKERS", "URL"))
    )
    script = f"set -e\n{on_one_process}{apart}{on_kafka}echo finished\nwait"
    for written, used in {
        "pip install .": shlex.join(map(str, [*venvs.pip(venv), "install", ROOT])),
        "127.0.0.1:6066": f"127.0.0.1:{port}",
        "127.0.0.1:9092": deployment.kafka.brokers,
        "redis://127.0.0.1:6379": redis_url,
    }.items():
        assert written in script
        script = script.replace(written, used)
    environment = {k: v for k, v in os.environ.items() if not k.startswith("MONITOR_")} | {
        "PATH": f"{venv / 'bin'}:{os.defpath}",
        "MONITOR_HTTP__PORT": str(port),
        "no_proxy": "127.0.0.1",
    }

    output = deployment.folder / "output"
    with output.open("w") as file:
        options = {"env": environment, "stdout": file, "start_new_session": True}
        shell = subprocess.Popen(["bash", "-c", script], cwd=deployment.folder, **options)
    try:
        wait_for(lambda: shell.poll() is not None or "finished" in output.read_text(), timeout=300)
        said = output.read_text()
        assert re.findall(r'"id":"(r\d)","hold":true', said) == ["r1", "r2"]
        assert "1 prediction · 1 label" in said
        escalations = wait_for(lambda: deployment.read("escalations"), "the escalation", every=1)
        assert [event["id"] for event in escalations] == ["r2"]
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()
