"""The data folder: who may open it, what bounds it, and what happens when it is full."""

import asyncio
import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from monitor.config.base import DAY
from monitor.errors import Fatal
from monitor.serve import inputs, keeper, outputs, snapshots, store, writer
from monitor.serve.folder import ABOUT, LOG, SNAPSHOT, FolderUnavailable
from tests.serve import saved_folder
from tests.serve.support import served, synchronous
from tests.services.reports import differences
from tests.support import NOW, stated


async def refusal(folder, **settings):
    with pytest.raises(Fatal) as refused:
        async with served(folder, **settings):
            pass
    message = str(refused.value)
    assert "\n" not in message and "redis" not in message.lower()
    return message


def rows(folder, table):
    with closing(sqlite3.connect(folder / LOG)) as log:
        return log.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


@synchronous
async def test_a_folder_of_format_1_opens_whole(tmp_path):
    with tarfile.open(Path(__file__).with_name("format-1.tar.gz")) as saved:
        saved.extractall(tmp_path, filter="data")
    expected = json.loads((tmp_path / "expected.json").read_text())
    assert all(rows(tmp_path, table) for table in ("inputs", "changes", "cut", "records"))
    assert list(differences(expected, await saved_folder.read(tmp_path, expected["now"]))) == []


@synchronous
async def test_a_second_process_is_refused_and_disturbs_nothing(tmp_path):
    async with served(tmp_path) as monitor:
        assert "Another `monitor serve` is using" in await refusal(tmp_path)
        await monitor.take(stated(1))
        assert (tmp_path / "socket").exists()


@synchronous
async def test_a_folder_that_does_not_fit_is_refused_and_left_alone(tmp_path):
    async with served(tmp_path) as monitor:
        await monitor.take(stated(1))
    before = (tmp_path / LOG).read_bytes()
    assert "set calibration.bins = 15" in await refusal(tmp_path, calibration={"bins": 10})
    (tmp_path / ABOUT).write_text('{"format": 2}')
    assert "holds format 2, and this release reads up to 1" in await refusal(tmp_path)
    (tmp_path / ABOUT).unlink()
    assert "folder.json can't be read" in await refusal(tmp_path)
    assert "it is not a folder" in await refusal(tmp_path / LOG)
    assert (tmp_path / LOG).read_bytes() == before


@pytest.mark.parametrize("name", [LOG, SNAPSHOT])
@synchronous
async def test_a_damaged_or_missing_file_gives_no_figures(tmp_path, name):
    async with served(tmp_path) as monitor:
        await monitor.take(stated(1))
        await monitor.local.snapshots.take()
    (tmp_path / name).write_bytes(b"something else" * 100)
    assert f"{name} can't be read" in await refusal(tmp_path)
    (tmp_path / name).unlink()
    assert "from different moments" in await refusal(tmp_path)


@synchronous
async def test_steady_traffic_stops_growing_the_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(outputs, "KEPT_BYTES", 20_000)
    kept = {"retention": {"minutes": "1h", "hours": "1h", "days": "1h"}}
    sizes = []
    async with served(tmp_path, inbox={"enabled": False}, **kept) as monitor:
        for day in range(14):
            monitor.now = NOW + day * DAY
            events = [stated(f"{day}-{n}", n / 300) for n in range(300)]
            await monitor.post("predictions", [*events, *["junk"] * 100])
            await monitor.local.inputs.drained()
            await monitor.local.service.upkeep.test_for_drift()
            await monitor.local.snapshots.take()
            sizes.append(monitor.local.folder.usage()[0])
        assert [rows(tmp_path, table) for table in ("inputs", "changes", "records")] == [0, 0, 1]
        _, page = await monitor.get("/v1/dead-letters?after=0&limit=1000")
        assert page["missed"] + len(page["dead_letters"]) == page["next"] == 1_400
        assert page["missed"] >= 1_000
    # A day's records alone are over 20,000 bytes.
    assert sizes[-1] - sizes[8] < 20_000


@synchronous
async def test_a_full_queue_answers_429_and_keeps_what_it_acknowledged(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_BACKLOG", 2)
    monkeypatch.setattr(inputs, "_PATIENCE", 0.01)
    async with served(tmp_path, counts=False) as monitor:
        answers = [await monitor.post("predictions", stated(id)) for id in range(3)]
        assert [status for status, _ in answers] == [200, 200, 429]
        assert "2 messages are waiting" in answers[2][1]["error"]
        assert 'lag_messages{role="predictions"} 2.0' in (await monitor.get("/metrics"))[1]
    async with served(tmp_path) as monitor:
        assert (await monitor.report())["events"]["predictions"] == 2
        assert (await monitor.post("predictions", stated(2)))[0] == 200


@synchronous
async def test_little_room_closes_the_routes_until_there_is_more(tmp_path, monkeypatch):
    async with served(tmp_path, serve={"max_gigabytes": 1e-6}) as monitor:
        status, answer = await monitor.post("labels", {"id": 1, "correct": True})
        assert status == 503 and "raise serve.max_gigabytes" in answer["error"]
    with monkeypatch.context() as patch:
        patch.setattr(keeper.shutil, "disk_usage", lambda _: SimpleNamespace(total=1e9, free=9e7))
        async with served(tmp_path) as monitor:
            status, answer = await monitor.post("predictions", stated(1))
            assert status == 503 and "is full" in answer["error"]
            status, cause = await monitor.get("/readyz")
            assert status == 503 and cause.startswith("The data folder is unavailable")
            patch.undo()
            await monitor.local.keeper.check_room()
            await monitor.take(stated(1))


def limit_pages(monitor, more):
    """SQLite then fails as it does on a full disk."""
    database = monitor.local.store._writer._database
    (pages,) = database.execute("PRAGMA page_count").fetchone()
    database.execute(f"PRAGMA max_page_count = {pages + more}")


@pytest.mark.parametrize("spare_pages", [0, 10])
@synchronous
async def test_a_disk_that_fills_loses_nothing_acknowledged(tmp_path, monkeypatch, spare_pages):
    """With no pages to spare the events can't be written, and with a few their count can't."""
    monkeypatch.setattr(writer, "_RETRY_SECONDS", 0.01)
    events = [stated(id, correct=True) for id in range(300)]
    async with served(tmp_path / "data") as monitor:
        limit_pages(monitor, spare_pages)
        status, answer = await monitor.post("predictions", events)
        assert status == (200 if spare_pages else 503)
        while status == 200:
            await asyncio.sleep(0.01)
            status, answer = await monitor.post("predictions", events[0])
        assert "database or disk is full" in answer["error"]
        while_full = monitor.as_if_killed("full")
        limit_pages(monitor, 10_000)
        while (await monitor.post("predictions", stated("later")))[0] != 200:
            await asyncio.sleep(0.01)
        await monitor.local.inputs.drained()
        afterwards = monitor.as_if_killed("afterwards")
    acknowledged = 300 if spare_pages else 0
    for folder, expected in ((while_full, acknowledged), (afterwards, acknowledged + 1)):
        async with served(folder) as monitor:
            assert (await monitor.report())["events"]["predictions"] == expected


@synchronous
async def test_a_snapshot_that_fails_is_made_up_for_by_the_next(tmp_path, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    async with served(tmp_path) as monitor:
        await monitor.take(stated(1, model="first"))
        with monkeypatch.context() as patch, pytest.raises(FolderUnavailable):
            patch.setattr(snapshots, "transact", full)
            await monitor.local.snapshots.take()
        await monitor.take(stated(2, model="second"))
        await monitor.local.snapshots.take()
    async with served(tmp_path) as monitor:
        models = (await monitor.report())["models"]
        assert [model["predictions"] for model in models.values()] == [1, 1]


@synchronous
async def test_a_snapshot_is_given_only_what_has_changed(tmp_path):
    async with served(tmp_path) as monitor:
        await monitor.take(*(stated(id, model=f"m{id % 50}") for id in range(500)))
        everything = len(list(monitor.local.store.take_unsaved()[1]))
        await monitor.take(stated("one more", model="m1"))
        assert len(list(monitor.local.store.take_unsaved()[1])) < everything / 10


@synchronous
async def test_a_commit_that_breaks_off_stops_the_process_and_loses_nothing(tmp_path, monkeypatch):
    async with served(tmp_path, counts=False) as monitor:
        await monitor.post("predictions", [stated(1), stated(2)])
        with monkeypatch.context() as patch, pytest.raises(Fatal, match="ZeroDivisionError"):
            patch.setattr(store, "encode", lambda _: 1 / 0)
            await monitor.local.service.run()
    async with served(tmp_path) as monitor:
        events = (await monitor.report())["events"]
        assert (events["predictions"], events["duplicates"]) == (2, 0)


@synchronous
async def test_the_log_is_written_again_after_an_error_that_is_not_sqlites(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_RETRY_SECONDS", 0.01)
    async with served(tmp_path) as monitor:
        log = monitor.local.store._writer
        with pytest.raises(FolderUnavailable, match="too large"):
            await asyncio.wait_for(log.write([("SELECT ?", [2**64])]), 10)
        await log.write([])
        await monitor.take(stated(1))
        assert (await monitor.report())["events"]["predictions"] == 1
