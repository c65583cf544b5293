"""What both of the inbox's stores must do."""

import asyncio

import pytest

from monitor.config.connections import RedisSettings
from monitor.errors import Fatal, Unavailable
from monitor.inbox.store import RecordEdit
from monitor.inbox.store.redis import RedisInboxStore
from monitor.inbox.store.sqlite import SqliteInboxStore

every_store = pytest.mark.parametrize(
    "open_store", ["sqlite", "redis", "valkey", "cluster"], indirect=True
)


def edit(id, expected, record, removed=(), added=(), **counts):
    return RecordEdit(id, expected, record, removed, added, counts)


@every_store
def test_an_edit_is_made_whole_or_not_at_all_and_lasts(open_store):
    async def check():
        store = open_store()
        first = [edit("a", None, b"1", added=[b"x"], n=1), edit("é\0", None, b"\xff\0", n=2)]
        assert await store.swap(first) == [True, True]
        stale = edit("a", b"0", b"2", [b"x"], [b"y"], n=10)
        assert await store.swap([stale, edit("é\0", None, b"2", n=10)]) == [False, False]
        assert await store.swap([edit("é\0", b"\xff\0", None, added=[b"z"], n=-2)]) == [True]
        await store.close()
        store = open_store()
        assert await store.get(["é\0", "a", "b"]) == [None, b"1", None]
        assert await store.scan(b"", b"\xff", 10) == [b"x", b"z"]
        assert await store.counts() == {"n": 1}
        await store.close()

    asyncio.run(check())


@every_store
def test_a_scan_is_in_the_order_of_bytes_and_leaves_out_its_ends(open_store):
    async def check():
        store, entries = open_store(), [b"a", b"a\0", b"a\x01", b"a\x80", b"a\xff", b"b"]
        await store.swap([edit("a", None, b"1", added=entries[::-1])])
        assert await store.scan(b"a", b"b", 10) == entries[1:-1]
        assert await store.scan(b"a\0", b"c", 2) == entries[2:4]
        await store.close()

    asyncio.run(check())


@every_store
def test_of_workers_that_race_for_many_records_one_wins_each(open_store):
    async def check():
        stores, ids = [open_store() for _ in range(3)], list(map(str, range(700)))
        edits = [[edit(id, None, b"%d" % n * 5_000, n=1) for id in ids] for n in range(3)]
        made = await asyncio.gather(*(s.swap(own) for s, own in zip(stores, edits, strict=True)))
        winners = [[n for n in range(3) if made[n][row]] for row in range(len(ids))]
        assert [[int(record[:1])] for record in await stores[0].get(ids)] == winners
        assert await stores[1].counts() == {"n": 700}
        for store in stores:
            await store.close()

    asyncio.run(check())


def test_a_full_disk_changes_nothing_and_can_be_waited_out(tmp_path):
    async def check():
        store, large = SqliteInboxStore(tmp_path / "db"), edit("b", None, b"x" * 900_000, n=1)
        store._db.execute("PRAGMA max_page_count = 20")
        with pytest.raises(Unavailable, match="disk is full"):
            await store.swap([edit("a", None, b"1", n=1), large])
        assert (await store.get(["a"]), await store.counts()) == ([None], {})
        store._db.execute("PRAGMA max_page_count = 1000")
        assert await store.swap([large]) == [True]
        await store.close()

    asyncio.run(check())


def test_a_file_that_is_no_inbox_is_named(tmp_path):
    (tmp_path / "db").write_text("notes\n" * 1_000)
    with pytest.raises(Fatal, match=r"db: file is not a database"):
        SqliteInboxStore(tmp_path / "db")


def test_deployments_in_one_redis_stay_apart(redis_url):
    async def check():
        one, two = (RedisInboxStore(RedisSettings(url=redis_url, prefix=p)) for p in ("i1", "i2"))
        await one.swap([edit("a", None, b"1", added=[b"x"], n=1)])
        assert (await two.get(["a"]), await two.scan(b"", b"z", 1)) == ([None], [])
        await one.close()
        await two.close()

    asyncio.run(check())
