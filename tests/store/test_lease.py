"""The lease on evaluation and its publications, on a real Redis and a real cluster."""

import asyncio
import random
import uuid

import pytest

from monitor.config import Settings
from monitor.store import lease
from monitor.store.lease import EvaluationLease

DATA = random.Random(0).randbytes(1_000)


@pytest.fixture(params=["one node", "cluster"])
def play(request, redis_url, redis_cluster, monkeypatch):
    """Runs a story of two workers' leases. A publication of `DATA` has four pieces."""
    monkeypatch.setattr(lease, "_PIECE", 300)
    cluster = request.param == "cluster"
    url = redis_cluster.url if cluster else redis_url
    settings = Settings(redis={"url": url, "cluster": cluster, "prefix": uuid.uuid4().hex})

    async def run(story):
        leases = [EvaluationLease(settings, "same") for _ in range(2)]
        try:
            await story(*leases)
        finally:
            for each in leases:
                await each.close()

    return lambda story: asyncio.run(run(story))


def before_call(connection, method, number, action):
    """Have something happen just before a connection's so-manyth call of a method."""
    real, calls = getattr(connection, method), []

    async def delayed(*arguments):
        calls.append(arguments)
        if len(calls) == number:
            await action()
        return await real(*arguments)

    setattr(connection, method, delayed)


def test_only_the_holder_renews_releases_and_publishes(play):
    async def story(one, other):
        assert await one.claim() and not await other.claim() and await one.claim()
        await other.release()
        assert not await other.publish("theirs", DATA, 0, 60)
        assert await other.stamp() is None
        assert await one.publish("ours", DATA, 1_000, 2_000)
        stamp = await other.stamp()
        assert (stamp.id, stamp.pieces, await other.fetch(stamp)) == ("ours", 4, DATA)
        assert 1_000 <= stamp.age < 1_100
        await one.release()
        assert await other.claim()

    play(story)


@pytest.mark.parametrize("piece", [1, 2, 4])
def test_a_holder_that_stalls_overwrites_no_newer_publication(play, piece):
    async def story(one, other):
        async def take_over():
            await other._connection.run("DEL", other._keys[0])
            assert await other.claim() and await other.publish("newer", DATA[::-1], 0, 60)

        await one.claim()
        before_call(one._connection, "run_script", piece, take_over)
        assert not await one.publish("older", DATA, 0, 60)
        stamp = await other.stamp()
        assert (stamp.id, await other.fetch(stamp)) == ("newer", DATA[::-1])

    play(story)


def test_a_draft_that_has_lost_a_piece_is_never_published(play):
    async def story(one, other):
        await one.claim()
        before_call(
            one._connection,
            "run_script",
            3,
            lambda: other._connection.run("HDEL", one._keys[1], 1),
        )
        assert not await one.publish("torn", DATA, 0, 60)
        assert await other.stamp() is None

    play(story)


def test_a_reader_never_mixes_two_publications(play):
    async def story(one, other):
        await one.claim()
        await one.publish("first", DATA, 0, 60)
        before_call(other._connection, "run", 3, lambda: one.publish("second", DATA[::-1], 0, 60))
        assert await other.fetch(await other.stamp()) is None
        assert await other.fetch(await other.stamp()) == DATA[::-1]

    play(story)
