"""Where a new deployment starts. Its workers agree on that once, through the store."""

import json

from monitor.config import Settings
from monitor.kafka.connection import open_admin, open_consumer
from monitor.kafka.reader import Reader, consumer_options
from monitor.kafka.topics import partitions_of
from monitor.service.messages import partition_name
from monitor.store import Store

_DOCUMENT = "kafka:starts"


async def agree_on_starts(settings: Settings, store: Store) -> dict[str, int]:
    """The first offset to count, by partition. One that isn't named is read from its start."""
    if settings.kafka.start_from == "latest" and (ends := await _ends_if_new(settings, store)):
        await store.swap(_DOCUMENT, None, json.dumps(ends).encode())
    # This is read last, because a worker that got ahead wrote it before it stored any offset.
    document = await store.document(_DOCUMENT)
    return dict(json.loads(document.data)) if document else {}


async def _ends_if_new(settings: Settings, store: Store) -> dict[str, int]:
    """Where the input logs end, unless Redis or the group remembers any of them."""
    topics = settings.kafka.topics
    async with open_admin(settings.kafka) as admin:
        partitions = await partitions_of(admin, [topics.predictions, topics.labels])
    names = list(map(partition_name, partitions))
    if not partitions or any([await store.shard_offsets(name) for name in names]):
        return {}
    # It subscribes to nothing, so it reads the group's offsets without joining it.
    async with open_consumer(consumer_options(settings)) as consumer:
        extents = await Reader(settings, consumer).extents(partitions)
    if any(extent.committed is not None for extent in extents):
        return {}
    return {name: extent.end for name, extent in zip(names, extents, strict=True)}
