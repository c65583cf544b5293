"""Where a deployment keeps things in Redis, as docs/storage.md says."""

from zlib import crc32

from monitor.store.redis_keys import shard_tags


class Shards:
    def __init__(self, prefix, count):
        self._tags = shard_tags(prefix, count)

    def __len__(self):
        return len(self._tags)

    def of(self, id):
        """The number of a request's shard."""
        return crc32(id.encode()) % len(self)

    def key(self, name, shard):
        return f"{{{self._tags[shard]}}}:1:{name}"
