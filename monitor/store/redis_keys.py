"""The names of a shard's keys in Redis. docs/storage.md says what each holds."""

from functools import cache, lru_cache
from itertools import count

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from monitor.routing.budget import QueueHour
from monitor.sums.buckets import Bucket

_BUCKETS_REMEMBERED = 4_096


class ShardKeys:
    """All of them share a hash tag, so a cluster keeps them in one slot and on one node."""

    def __init__(self, tag: str) -> None:
        self.tag, self.slot = tag, key_slot(tag.encode())
        self.meta = f"{{{tag}}}:meta"
        self.base = base = f"{{{tag}}}:1:"
        self.offsets, self.journal = base + "offsets", base + "journal"
        self.documents, self.rebuilt = base + "documents", base + "rebuilt"
        self.moved, self.evaluation = base + "moved", base + "e:"
        self.catalog = [base + "streams", base + "first", base + "last"]
        #: A record's key is this and its id, and a handover's is this and its partition.
        self.record, self.handover = base + "r:", base + "handover:"
        # Every batch of a stream names the same few buckets.
        self.bucket = lru_cache(_BUCKETS_REMEMBERED)(self._bucket)

    def _bucket(self, bucket: tuple[int, int, int]) -> str:
        return self.base + bucket_name(*bucket)

    def document(self, name: str) -> str:
        return f"{self.base}d:{name}"

    def queue_hour(self, queue_hour: QueueHour) -> str:
        queue, audits, hour = queue_hour
        return f"{self.base}q:{hour}:{audits:d}:{queue.shadow:d}:{queue.name}"


def bucket_name(stream: int, span: int, start: int) -> str:
    """A bucket's key, without its shard's `base`."""
    return f"s:{stream}:{span}:{start}"


def named_bucket(name: str) -> Bucket:
    return Bucket(*map(int, name.split(":")[1:]))


@cache
def shard_tags(prefix: str, shards: int) -> list[str]:
    """Shard 0's tag is the prefix, and the others' slots follow its slot at even distances.

    So nodes that hold equal ranges of slots, as a new cluster's do, hold equally many shards.
    """
    first, slots = key_slot(prefix.encode()), REDIS_CLUSTER_HASH_SLOTS
    wanted = {(first + shard * slots // shards) % slots: shard for shard in range(1, shards)}
    tags, numbers = [prefix] * shards, count()
    while wanted:
        tag = f"{prefix}#{next(numbers)}"
        if shard := wanted.pop(key_slot(tag.encode()), None):
            tags[shard] = tag
    return tags
