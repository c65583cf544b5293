"""What a Redis store says of itself, so that a process which would misread it stops."""

from typing import NamedTuple

from monitor.store.base import StoreMismatch

#: The newest format that this release reads. A store stays at 1 for as long as it can.
FORMAT = 3
READABLE = [str(number) for number in range(1, FORMAT + 1)]
#: The format of a store that has several shards.
SHARDED = 3
#: In place of a format, while `monitor migrate` fills the store.
UNFINISHED = "unfinished"

#: The fields of `meta` that hold the stamp. A store of one shard lacks the last.
STAMP_FIELDS = ("format", "bins", "shards")


class Stamp(NamedTuple):
    """What this process takes the store to be."""

    bins: int
    shards: int

    def fields(self, format: int = 1) -> dict[str, str]:
        """What to write, where the data needs at least this format."""
        if self.shards == 1:
            return {"format": str(format), "bins": str(self.bins)}
        least = max(format, SHARDED)
        return {"format": str(least), "bins": str(self.bins), "shards": str(self.shards)}

    def check(
        self, address: str, format: bytes | None, bins: bytes | None, shards: bytes | None
    ) -> None:
        """Raises `StoreMismatch` unless the stored fields agree, or the store is empty."""
        if not format:
            return
        where, otherwise = f"Redis at {address}", "or choose another redis.prefix"
        if format.decode() == UNFINISHED:
            raise StoreMismatch(
                f"{where} holds a migration that has not finished: wait for `monitor migrate`, "
                "or run it again"
            )
        if format.decode() not in READABLE:
            raise StoreMismatch(
                f"{where} holds format {format.decode()}, and this release reads up to {FORMAT}: "
                f"run the release that wrote it, {otherwise}"
            )
        if bins and int(bins) != self.bins:
            raise StoreMismatch(
                f"{where} holds sums for {int(bins)} bins, not {self.bins}: "
                f"set calibration.bins = {int(bins)}, {otherwise}"
            )
        if (stored := int(shards or 1)) != self.shards:
            raise StoreMismatch(
                f"{where} holds {stored} shard(s), not {self.shards}: unset redis.shards, or "
                "copy the store to another redis.prefix with `monitor migrate`"
            )
