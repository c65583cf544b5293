"""One suite for every store: in memory, and on Redis and Valkey, alone and as clusters."""

import asyncio
import functools
import random
from uuid import uuid4

import pytest
import redis
from structlog.testing import capture_logs

from monitor.config import Settings
from monitor.config.base import DAY
from monitor.config.drift import DriftSettings
from monitor.config.settings import LabelSettings
from monitor.evaluation.evaluator import evaluate
from monitor.outputs.json_report import document
from monitor.prepare import prepare
from monitor.processor import Processor, SendOnce
from monitor.routing.budget import Claim, QueueHour
from monitor.routing.policy import Policy, ReviewQueue
from monitor.step import step
from monitor.store import MemoryStore, OffsetMoved, Position, Rebuild, StoreMismatch
from monitor.store.redis import RedisStore
from monitor.streams import Stream
from monitor.sums.buckets import MARKS, TOTAL, Bucket
from monitor.sums.defaults import MARK
from monitor.sums.rows import compact, compacted_length, layout
from monitor.sums.tables import Table
from tests.support import NOW, Monitor, batch_of, differences, mixed_traffic, stated

#: Each kind of store's server, and its settings.
KINDS = {
    "memory": (None, {}),
    "redis": ("redis_url", {}),
    "valkey": ("valkey_url", {}),
    "one shard of a cluster": ("redis_cluster", {"cluster": True, "shards": 1}),
    "cluster": ("redis_cluster", {"cluster": True}),
    "valkey cluster": ("valkey_cluster", {"cluster": True}),
}

#: For the tests of what a single commit does.
one_shard = pytest.mark.parametrize("rig", list(KINDS)[:4], indirect=True)


class Rig:
    def __init__(self, kind, url, **redis):
        self.kind = kind
        redis |= {"url": url or "", "prefix": uuid4().hex}
        self.settings = Settings(redis=redis, limits={"models": 5})

    async def __aenter__(self):
        in_redis = self.kind != "memory"
        self.store = await RedisStore.open(self.settings) if in_redis else MemoryStore()
        self.shard = self.store.shards[0] if in_redis else self.store
        return self

    async def group_by(self, tag):
        await self.__aexit__()
        self.settings = self.settings.replace(drift=DriftSettings(group_by=tag))
        await self.__aenter__()

    async def __aexit__(self, *_):
        if self.kind != "memory":
            await self.store.close()

    async def take(self, *events, **options):
        batch = batch_of(events, self.settings)
        return await Processor(self.store, self.settings).process(batch, NOW, **options)

    async def prepare(self, *events):
        """Load and step now; the result commits later."""
        scored = prepare(batch_of(events, self.settings), Policy(self.settings), NOW)
        loaded = await self.shard.load(scored.ids())
        return functools.partial(
            self.shard.commit, step(scored, loaded, scored.routes.reasons).change, loaded
        )

    async def report(self):
        return document(await evaluate(self.store, self.settings, NOW))


@pytest.fixture(params=KINDS)
def rig(request):
    fixture, settings = KINDS[request.param]
    server = fixture and request.getfixturevalue(fixture)
    return Rig(request.param, getattr(server, "url", server), **settings)


@pytest.fixture
def redis_rig(redis_url):
    return Rig("redis", redis_url)


def opened(test):
    @functools.wraps(test)
    def run(**arguments):
        async def within():
            async with arguments.get("rig") or arguments["redis_rig"]:
                await test(**arguments)

        asyncio.run(within())

    return run


@pytest.mark.parametrize("seed", range(3))
@opened
async def test_racing_workers_count_as_one_does(rig, seed):
    events = mixed_traffic(seed, 150)
    shuffled = random.Random(seed).sample(events * 2, 2 * len(events))

    async def pause(*_):
        await asyncio.sleep(0)

    async def worker(share):
        starts = range(0, len(share), 40)
        return sum(
            [(await rig.take(*share[i : i + 40], send=SendOnce(pause))).retries for i in starts]
        )

    retries = await asyncio.gather(*(worker(shuffled[n::3]) for n in range(3)))
    expected = await asyncio.to_thread(lambda: Monitor().take(*events, *events).report())
    assert differences(await rig.report(), expected) == []
    assert sum(retries) > 0


BARE, JUDGED = stated(1, answer="a"), stated(1, correct=True)
SHARING, LABEL = BARE | {"label": "a"}, {"id": 1, "correct": True}


@pytest.mark.parametrize(
    ("before", "mine", "theirs", "commits"),
    [
        ([], BARE, BARE | {"model": "n"}, True),
        ([], BARE, BARE | {"version": "2"}, True),
        ([], JUDGED, SHARING | {"model": "n"}, True),
        ([], SHARING, SHARING | {"model": "n"}, True),
        ([BARE | {"model": "o"}], SHARING, SHARING | {"model": "n"}, False),
        ([LABEL], BARE, BARE | {"model": "n"}, False),
        ([], BARE, SHARING | {"model": "n"}, False),
        ([], SHARING, BARE | {"model": "n"}, False),
        ([], BARE, BARE, False),
        ([], JUDGED, LABEL, False),
        ([], LABEL, BARE, False),
    ],
)
@one_shard
@opened
async def test_only_writes_that_bear_on_each_other_conflict(rig, before, mine, theirs, commits):
    await rig.take(*before)
    commit = await rig.prepare(mine, stated(2))
    await rig.take(theirs)
    counted = (await rig.report())["events"]["predictions"]
    assert await commit() is commits
    assert (await rig.report())["events"]["predictions"] == counted + 2 * commits
    assert (await rig.take(theirs)).counts["duplicates"] == 1


@one_shard
@opened
async def test_an_offset_moves_only_from_where_it_was_expected(rig):
    late = await rig.prepare(stated(2))
    await rig.take(stated(1), position=Position("t/0", None, 0))
    with pytest.raises(OffsetMoved) as moved:
        await late(Position("t/0", None, 5))
    assert moved.value.stored == 0
    with pytest.raises(OffsetMoved):
        await rig.take(stated(2), position=Position("t/0", 3, 5))
    await rig.take(position=Position("t/0", 0, 2**60))
    assert await rig.store.offsets(["t/0", "t/1"]) == {"t/0": 2**60}
    assert (await rig.report())["events"]["predictions"] == 1


@one_shard
@opened
async def test_two_workers_cannot_both_take_the_last_place(rig):
    await rig.take(*(stated(1, model=name) for name in "abcd"))
    commit = await rig.prepare(stated(2, model="e"))
    await rig.take(stated(3, model="f"))
    assert not await commit()


@one_shard
@opened
async def test_a_busy_bucket_stays_small_and_exact(rig):
    for n in range(60):
        await rig.take(*(stated(f"{n}-{i}", i / 100, correct=True) for i in range(100)))
    (rows,) = await rig.store.read([Bucket(Stream("m").number, TOTAL, 0)])
    assert len(rows) < 3 * len(compact(rows))
    assert layout(15).unpack([rows]).count(Table.GRADED_HITS) == 6_000


@opened
async def test_buckets_that_settle_together_are_compacted_after_the_commit(redis_rig):
    store, settings = redis_rig.store, redis_rig.settings
    await redis_rig.take(*(stated(n, model=f"m{n % 5}", segment=f"s{n // 5}") for n in range(90)))
    buckets = [
        Bucket(stream.number, span, int(NOW // span * span))
        for stream in await store.catalog()
        for span in (3_600, 86_400)
    ]
    assert not any(map(compacted_length, await store.read(buckets)))
    await Processor(store, settings).process(batch_of([], settings), NOW + 700)
    await store.shards[0].compactions.done()
    assert all(map(compacted_length, await store.read(buckets)))


@opened
async def test_a_bucket_that_cannot_be_compacted_holds_up_no_batch(redis_rig, redis_url):
    store, settings = redis_rig.store, redis_rig.settings
    await redis_rig.take(stated(1))
    [stream], [shard] = await store.catalog(), store.shards
    with redis.from_url(redis_url) as client:
        client.append(shard.keys.bucket((stream.number, 3_600, int(NOW // 3_600 * 3_600))), b"?")
    with capture_logs() as logs:
        await Processor(store, settings).process(batch_of([], settings), NOW + 700)
        await shard.compactions.done()
    assert [entry["event"] for entry in logs] == ["a bucket cannot be compacted"]
    [day] = await store.read([Bucket(stream.number, 86_400, int(NOW // 86_400 * 86_400))])
    assert compacted_length(day) == len(day)


@opened
async def test_a_swap_takes_only_the_journal_rows_that_were_read(rig):
    store = rig.store
    await rig.take(stated(1))
    assert await store.journal(NOW) == []
    (bucket,) = await store.journal(NOW + 1)
    read = {bucket: (await store.read([bucket]))[0]}
    await rig.take(stated(2, 0.5), stated(3, 0.5))

    version = await store.swap("d", None, b"\x00\xff", read)
    assert await store.document("d") == (version, b"\x00\xff")
    assert await store.swap("d", None, b"stale") is None
    assert await store.swap("d", version, b"twice", read) is None
    (rest,) = await store.read([bucket])
    assert layout(15).unpack([rest]).count(Table.STATED_N) == 2

    assert await store.swap("d", version, None, {bucket: rest})
    assert (await store.versions(), await store.journal(NOW + 1)) == ({}, [])


@opened
async def test_places_are_granted_under_their_ceiling_and_once(rig):
    queue_hour = QueueHour(ReviewQueue("a:b"), False, 7)
    claims = [("x", 2), ("y", 1), ("x", 0), ("z", 1.5), ("w", 2)]
    assert await rig.store.reserve([Claim(queue_hour, *c) for c in claims]) == [
        True,
        False,
        True,
        True,
        False,
    ]
    assert await rig.store.spent([queue_hour, queue_hour._replace(hour=8)]) == [2, 0]


@opened
async def test_a_rebuild_is_remembered(rig):
    assert await rig.store.rebuilt() is None
    await rig.store.mark_rebuilt(Rebuild(NOW, NOW - 5))
    assert await rig.store.rebuilt() == (NOW, NOW - 5)


@opened
async def test_a_large_batch_with_odd_names_expires_whole(redis_rig, redis_url):
    odd = {"model": 'm"}\n{:', "segment": "日本"}
    await redis_rig.take(*(stated(f"{{{i}}} é", **odd) for i in range(9_000)))
    await redis_rig.take(*({"id": f"{{{i}}} é", "correct": True} for i in range(9_000)))
    assert (await redis_rig.report())["models"][odd["model"]]["segments"]["日本"][
        "labelled"
    ] == 9_000
    with redis.from_url(redis_url) as client:
        keys = client.keys(f"{{{redis_rig.settings.redis.prefix}}}:*")
        assert sum(client.ttl(key) < 0 for key in keys) <= 10 < len(keys)


@opened
async def test_other_bins_or_another_format_are_refused_and_left_alone(redis_rig, redis_url):
    settings = redis_rig.settings
    other = settings.replace(calibration=settings.calibration.model_copy(update={"bins": 10}))
    early = await RedisStore.open(other)
    await redis_rig.take(stated(1))
    with pytest.raises(StoreMismatch, match=r"set calibration\.bins = 15"):
        await Processor(early, other).process(batch_of([stated(2)], other), NOW)
    await early.close()
    with redis.from_url(redis_url) as client:
        client.hset(f"{{{settings.redis.prefix}}}:meta", "format", 99)
    with pytest.raises(StoreMismatch, match="format 99"):
        await RedisStore.open(settings)
    assert (await redis_rig.report())["events"]["predictions"] == 1


def turn(id, chat="a", **fields):
    return stated(id, tags={"chat": chat}, **fields)


async def journalled(store):
    """The predictions and the labels that wait for the drift tests."""
    sums = layout(15).unpack(await store.read(await store.journal(NOW + 1)))
    return sums.count(Table.STATED_N), sums.count(Table.GRADED_N)


@pytest.mark.parametrize(
    ("mine", "theirs", "counted"),
    [
        (turn(3, "b"), turn(4, "b"), (2, 0)),
        ({"id": 1, "correct": True}, {"id": 2, "correct": False}, (1, 1)),
        (turn(3, correct=True), {"id": 2, "correct": False}, (1, 1)),
    ],
)
@one_shard
@opened
async def test_two_workers_cannot_both_count_a_group(rig, mine, theirs, counted):
    await rig.group_by("chat")
    await rig.take(turn(1), turn(2))
    commit, unrelated = await rig.prepare(mine), await rig.prepare(turn(5))
    await rig.take(theirs)
    assert (await commit(), await unrelated()) == (False, True)
    await rig.take(mine, theirs)
    assert await journalled(rig.store) == counted


@opened
async def test_racing_workers_count_each_group_once(rig):
    await rig.group_by("chat")
    events = [turn(n, n % 40) for n in range(200)]
    events += [{"id": n, "correct": True} for n in range(200) if n % 40 < 30]
    shuffled = random.Random(0).sample(events * 2, 2 * len(events))

    async def pause(*_):
        await asyncio.sleep(0)

    async def worker(share):
        for start in range(0, len(share), 40):
            await rig.take(*share[start : start + 40], send=SendOnce(pause))

    await asyncio.gather(*(worker(shuffled[n::3]) for n in range(3)))
    assert await journalled(rig.store) == (40, 30)
    assert (await rig.report())["models"]["m"]["labelled"] == 150


@pytest.mark.parametrize(("labels", "format"), [({}, 1), ({"mature_after": "1h"}, 2)])
@opened
async def test_a_group_expires_and_raises_the_format_only_if_labels_mature(
    redis_rig, redis_url, labels, format
):
    redis_rig.settings = settings = redis_rig.settings.replace(
        drift=DriftSettings(group_by="chat"), labels=LabelSettings(**labels)
    )
    await redis_rig.take(turn(1, correct=True), turn(2, correct=True))
    with redis.from_url(redis_url) as client:
        (group,) = client.keys(f"{{{settings.redis.prefix}}}:1:r: *")
        assert client.ttl(group) == pytest.approx(DAY + settings.join.horizon, abs=600)
        assert int(client.hget(f"{{{settings.redis.prefix}}}:meta", "format")) == format


@one_shard
@opened
async def test_only_one_worker_gives_a_store_its_basis(rig):
    commit = await rig.prepare(stated(1))
    await rig.take(stated(2))
    assert not await commit()
    assert (await rig.shard.load([])).basis.since == NOW


@opened
async def test_a_retired_stream_keeps_its_sums(rig):
    await rig.take(stated(1), stated(1, model="n"))
    await rig.store.retire([Stream("m"), Stream("unknown")], last=0)
    models = (await rig.report())["models"]
    assert {name: (m["retired"], m["predictions"]) for name, m in models.items()} == {
        "m": (True, 1),
        "n": (False, 1),
    }


@opened
async def test_marks_are_never_compacted(rig):
    rig.settings = rig.settings.replace(labels=LabelSettings(default=0, mature_after=60))
    for batch in range(3):
        payments = ({"id": f"{batch}-{n}", "model": "m", "probability": 0.1} for n in range(400))
        await rig.take(*payments)
    (marks,) = await rig.store.read([Bucket(Stream("m").number, MARKS, int(NOW))])
    assert len(marks) == 1_200 * MARK.itemsize == 1_200 * 16


@opened
async def test_the_format_rises_only_when_the_trusted_sources_change(redis_rig, redis_url):
    meta = f"{{{redis_rig.settings.redis.prefix}}}:meta"
    original = redis_rig.settings
    changed = original.replace(labels=LabelSettings(trusted=["review"]))
    with redis.from_url(redis_url) as client:
        for id, (settings, format) in enumerate([(original, 1), (changed, 2), (original, 2)]):
            redis_rig.settings = settings
            await redis_rig.take({"id": id, "correct": True})
            assert int(client.hget(meta, "format")) == format


@opened
async def test_a_batch_takes_no_place_once_its_offset_is_lost(rig):
    claims = [Claim(QueueHour(ReviewQueue("q"), False, 7), "x", 5)]
    with pytest.raises(OffsetMoved) as moved:
        await rig.store.reserve(claims, Position("t/0", 10, 20))
    assert (moved.value.stored, await rig.store.spent([claims[0].queue_hour])) == (None, [0])
    await rig.take(position=Position("t/0", None, 10))
    assert await rig.store.reserve(claims, Position("t/0", 10, 20)) == [True]
