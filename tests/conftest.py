import gc
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.services import Deployment, Missing, Redis, RedisCluster, Valkey, forking, tool
from tests.services.kafka import shared_kafka


def pytest_configure():
    """Save CPU as the `monitor` command does, since most tests call its code without `main`."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    forking.enable()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    """Where a program is missing, say what to install in place of a traceback."""
    report = yield
    if call.excinfo and call.excinfo.errisinstance(Missing):
        report.longrepr = str(call.excinfo.value)
    return report


def pytest_collection_modifyitems(items):
    """Start the slowest folders first, so that no process is left alone with one at the end."""
    slowest = {"integration": 0, "deploy": 1, "kafka": 2, "tests": 3, "offline": 4, "store": 5}
    items.sort(key=lambda item: slowest.get(item.path.parent.name, len(slowest)))


def pytest_collection_finish():
    """What has been imported by now stays, so the garbage collector needn't scan it again."""
    gc.freeze()


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """A broker shared by all tests, in all of pytest's processes. Never stop it."""
    base = tmp_path_factory.getbasetemp()
    of_the_run = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with shared_kafka(of_the_run / "shared-kafka") as server:
        yield server


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    """A Redis shared by all tests, each of which keeps to a prefix of its own."""
    with Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server.url


@pytest.fixture(scope="session")
def valkey_url(tmp_path_factory):
    with Valkey(tmp_path_factory.mktemp("valkey")) as server:
        yield server.url


@pytest.fixture(scope="session")
def redis_cluster(tmp_path_factory):
    """Three primaries shared by all tests. One that kills or empties a node starts its own."""
    with RedisCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def valkey_cluster(tmp_path_factory):
    with RedisCluster(tmp_path_factory.mktemp("valkey-cluster"), server=Valkey) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def pem(tmp_path_factory):
    """One self-signed certificate, which is the authority, the servers' and the client's."""
    folder = tmp_path_factory.mktemp("tls")
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -keyout key -out cert"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([tool("openssl"), *request.split(), *names], cwd=folder, check=True)
    (folder / "both").write_text((folder / "key").read_text() + (folder / "cert").read_text())
    return {name: str(folder / name) for name in ("key", "cert", "both")}


@pytest.fixture
def deploy(tmp_path, kafka, redis_url):
    """Makes a `Deployment` on the shared servers, and ends its workers after the test."""
    with ExitStack() as stack:

        def make(kafka=kafka, redis_url=redis_url, **settings):
            return stack.enter_context(Deployment(tmp_path, kafka, redis_url, **settings))

        yield make


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets, which are not part of the repository."""
    folder = os.environ.get("CONFIDENCE_MONITOR_DATA")
    if not folder and not os.environ.get("CI"):
        pytest.skip("set CONFIDENCE_MONITOR_DATA to the folder of real data sets")
    if not folder or not Path(folder).is_dir():
        pytest.fail(f"CONFIDENCE_MONITOR_DATA names no folder: {folder!r}", pytrace=False)
    return Path(folder).resolve()
