"""Fills Redis as a week of steady traffic would have, without sending a week of it."""

import math
import time
from dataclasses import replace

from benchmarks.speed.traffic import Traffic, stream_names
from monitor.config.base import DAY
from monitor.inputs.messages.decoder import Decoder
from monitor.processor import Processor
from monitor.store import MemoryStore
from monitor.store.change import Change
from monitor.streams import Stream
from monitor.sums.buckets import TOTAL, Bucket, kept_for
from monitor.sums.rows import compact

#: Predictions a second in each stream. An hour of them already reaches nearly every bin in use.
RATE = 5
_MOST = 20_000


async def fill(store, settings, kind, streams, days=7):
    """Give each stream, on each shard, the compacted buckets of `days` of traffic."""
    now = time.time()
    buckets = {(TOTAL, 0): math.inf}
    for span, kept in kept_for(settings.retention).items():
        oldest = int(now - min(kept, days * DAY)) // span * span
        for start in range(oldest, int(now), span):
            buckets[span, start] = start + span + kept - now
    spans = {span for span, _ in buckets}
    rows = {}
    for span in spans:
        rows[span], seen = await sums_of(settings, kind, min(RATE * span or _MOST, _MOST))
    for number in range(streams):
        model, segment = stream_names(number)
        stream, change = Stream(model, None, segment), Change(now, settings.join.horizon)
        change.streams[stream] = replace(seen, first=now - days * DAY)
        for (span, start), lifetime in buckets.items():
            change.sums[stream.number, span, start] = rows[span], lifetime
        for shard in store.shards:
            await shard.commit(change, await shard.load([]))


async def sums_of(settings, kind, predictions):
    """The compacted bucket that so many predictions come to, and their stream's catalog entry."""
    store, now = MemoryStore(), time.time()
    await count(store, settings, Traffic(kind, predictions), now)
    [(stream, seen)] = (await store.catalog()).items()
    [rows] = await store.read([Bucket(stream.number, TOTAL, 0)])
    return compact(rows), seen


async def ignore(alerts):
    pass


async def count(store, settings, traffic, now, seed=0):
    """Put traffic through the worker's own pipeline, in this process."""
    processor, requests = Processor(store, settings, escalates=False), list(traffic.requests(seed))
    size = settings.worker.batch_size
    for role, values in (
        ("predictions", [request.at(now) for request in requests]),
        ("labels", [request.label for request in requests if request.label]),
    ):
        decoder = Decoder(settings.inputs, role)
        for start in range(0, len(values), size):
            part = values[start : start + size]
            await processor.process(decoder.decode(part, range(len(part)), [now] * len(part)), now)
