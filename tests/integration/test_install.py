"""The package works outside the checkout, with only the dependencies that it declares."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.services import wait_for

ROOT = Path(__file__).resolve().parents[2]


def pip(venv, *arguments):
    subprocess.run([venv / "bin/pip", "--quiet", *arguments], cwd=venv, check=True)


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_and_the_worker_run_once_installed(venv, deploy, source):
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        pip(venv, "wheel", "--no-deps", ROOT)
        [package] = venv.glob("*.whl")
    pip(venv, "uninstall", "--yes", "confidence-monitor")
    pip(venv, "install", package)

    deployment = deploy(program=venv / "bin/monitor")
    worker = deployment.worker(wait=False)
    assert "ALERT" in deployment.run("demo", "--speed", 10_000, "--port", 0).stdout

    worker.wait_until_ready()
    deployment.produce("predictions", [{"id": 1, "model": "installed", "confidence": 0.1}])
    wait_for(lambda: "installed" in worker.get("/")[1], "the report page", every=1)
    assert [event["id"] for event in deployment.read("escalations")] == ["1"]
    assert worker.stop() == 0
