"""Commands use a running `monitor serve`, and never another deployment in its place."""

import asyncio
import json
import time
from uuid import uuid4

import pytest
from typer.testing import CliRunner

from monitor.cli import app
from monitor.serve.remote import ServeConnection
from monitor.store import Store
from monitor.streams import Stream
from monitor.sums.buckets import TOTAL, Bucket, annex
from tests.serve.support import served, synchronous
from tests.services import free_port
from tests.support import stated


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


async def monitor(*arguments, **environment):
    env = {f"MONITOR_{key.upper()}": value for key, value in environment.items()}
    return await asyncio.to_thread(CliRunner().invoke, app, list(map(str, arguments)), env=env)


@synchronous
async def test_commands_read_and_change_it_durably(tmp_path):
    folder = tmp_path / ("a path too long for a socket " * 4)
    (tmp_path / "rows.csv").write_text(
        "id,model,confidence,correct\n1,junk,0.5,\n"
        + "".join(f"{n},m,0.9,{n % 10 > 0}\n" for n in range(2, 402))
    )
    async with served(folder, time.time()) as running:
        sent = await monitor("send", "rows.csv", "--data", folder)
        assert sent.stdout == "Sent 401 predictions and 0 labels.\n"
        shown = await monitor("report", "--json", serve__data=str(folder))
        assert (json.loads(shown.stdout)["models"]["m"]["labelled"], shown.stderr) == (400, "")
        assert "Evicted 1" in (await monitor("evict", "junk", "--data", folder)).stdout
        fitted = await monitor("baseline", "fit", "rows.csv", "--model", "m", "--data", folder)
        assert fitted.exit_code == 0, fitted.output
        killed = running.as_if_killed()
    async with served(killed, time.time()):
        assert "no live model" in (await monitor("evict", "junk", "--data", killed)).stderr
        assert "400" in (await monitor("baseline", "show", "--data", killed)).stdout


@synchronous
async def test_a_hold_applies_to_the_next_prediction_and_after_a_kill(tmp_path):
    async def is_held(id):
        return (await running.post("predictions", stated(id)))[1]["decisions"][0]["hold"]

    async with served(tmp_path / "data", time.time()) as running:
        assert not await is_held(1)
        held = await monitor("hold", "m", "--for", "1h", "--data", "data")
        assert held.exit_code == 0, held.output
        assert await is_held(2)
        assert "holds" in (await running.get("/policy"))[1]
        for command in (["ack"], ["explain", "--model", "m"]):
            assert (await monitor(*command, "--data", "data")).exit_code == 0
        killed = running.as_if_killed()
    async with served(killed, time.time()) as running:
        assert await is_held(3)


@synchronous
async def test_the_socket_gives_what_the_store_gives(tmp_path):
    number = Stream("m").number
    async with served(tmp_path) as running:
        await running.take(stated(1, correct=True), stated(2))
        own, remote = running.local.store, ServeConnection(tmp_path).as_store()
        journal = await own.journal(float("inf"))
        consumed = dict(zip(journal, await own.read(journal), strict=True))
        calls = {
            "offsets": [["predictions/0"]],
            "catalog": [],
            "read": [[Bucket(number, TOTAL, 0), Bucket(annex(number), TOTAL, 0), Bucket(-5, 0, 0)]],
            "spent": [[]],
            "journal": [float("inf")],
            "versions": [],
            "document": ["d"],
            "rebuilt": [],
        }
        assert await remote.swap("d", None, b"first") and not await remote.swap("d", None, b"late")
        for name, arguments in calls.items():
            assert await getattr(remote, name)(*arguments) == await getattr(own, name)(*arguments)
        assert await remote.swap("e", None, b"", consumed=consumed)
        assert journal and await own.journal(float("inf")) == []
    for_counting = {
        "by_share",
        "first_node",
        "shard_offsets",
        "mark_rebuilt",
        "moved",
        "mark_moved",
    }
    methods = {name for name in vars(Store) if not name.startswith("_")}
    assert {name for name in methods if not hasattr(remote, name)} == for_counting


@synchronous
async def test_the_default_folder_is_used_unless_the_settings_name_servers(tmp_path, redis_url):
    workers = {"redis__url": redis_url, "redis__prefix": uuid4().hex}
    async with served(tmp_path / "monitor-data", time.time()) as running:
        await running.take(stated(1))
        for arguments, environment, predictions, note in [
            ([], {}, 1, "using the `monitor serve` on monitor-data."),
            ([], workers, 0, "using the workers"),
            (["--data", "monitor-data"], workers, 1, "and not Redis or Kafka"),
        ]:
            shown = await monitor("report", "--json", *arguments, **environment)
            assert json.loads(shown.stdout)["events"]["predictions"] == predictions
            assert note in shown.stderr


@synchronous
async def test_a_folder_that_is_named_and_not_served_is_an_error(tmp_path):
    nowhere = {"redis__url": f"redis://127.0.0.1:{free_port()}"}
    async with served(tmp_path / "stopped"):
        pass
    for folder in ("stopped", "absent"):
        shown = await monitor("report", "--data", folder, **nowhere)
        assert shown.exit_code == 1 and f"no `monitor serve` is running on {folder}" in shown.stderr


@synchronous
async def test_other_settings_than_its_own_are_pointed_out(tmp_path):
    async with served(tmp_path, time.time(), labels={"mature_after": "1d"}):
        shown = await monitor("report", "--data", tmp_path)
        assert shown.exit_code == 0 and "other settings for labels," in shown.stderr
        assert not (await monitor("report", "--data", tmp_path, labels__mature_after="24h")).stderr
        shown = await monitor("report", "--data", tmp_path, calibration__bins="10")
        assert shown.exit_code == 1 and "set calibration.bins = 15" in shown.stderr
