"""The one interface between the processing code and whatever holds its state."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

from monitor.errors import Fatal, Unavailable
from monitor.events import Batch
from monitor.routing.budget import Claim, QueueHour
from monitor.store.change import Change, Loaded
from monitor.streams import Stream
from monitor.sums.buckets import Bucket
from monitor.sums.catalog import Catalog

T = TypeVar("T")

#: A bucket is compacted when an append takes it across a multiple of this many bytes, and it has
#: doubled since it last was. That bounds both its size and the work for each row.
COMPACT_EVERY = 4_096


class StoreUnavailable(Unavailable):
    """The store can't be reached, or can't write just now. A commit may or may not have landed."""

    dependency = "Redis"


class StoreMismatch(Fatal):
    """The store holds another format, or other bins or shards. Trying again won't help."""


class OffsetMoved(Exception):
    """The store has the partition at `stored`, and not where the batch takes it to be."""

    def __init__(self, stored: int | None) -> None:
        super().__init__(f"the stored offset is {stored}")
        self.stored = stored


class Position(NamedTuple):
    """A batch moves `partition` from `expected` (None: never stored) to `next`."""

    partition: str
    expected: int | None
    next: int


class Document(NamedTuple):
    """`version` is never reused, so what was parsed from a document can be cached under it."""

    version: str
    data: bytes


class Rebuild(NamedTuple):
    """When state was last found lost, and the time from which the figures are whole again."""

    time: float
    complete_since: float


class Move(NamedTuple):
    """A partition's offset when its store was copied into several shards, and when that was.

    Sums can't be divided by request, so shard 0 took all those of earlier messages. A shard that
    counted any of them again would count it twice.
    """

    offset: int
    time: float


class _ReadsAndReserves(Protocol):
    """Any method of a shard or a store may raise `StoreUnavailable`. None blocks the event loop."""

    async def read(self, buckets: Sequence[Bucket]) -> list[bytes]:
        """Each bucket's rows; empty for one that doesn't exist."""

    async def reserve(
        self, claims: Sequence[Claim], position: Position | None = None
    ) -> list[bool]:
        """Grant, in order, each claim whose queue has given out fewer places than its ceiling.

        A claim that already has a place keeps it, so a retried batch spends nothing more.
        Raises `OffsetMoved` if the store has lost writes since the load, and so perhaps places.
        """


class Shard(_ReadsAndReserves, Protocol):
    """Where some requests are counted. A store in memory is its own only shard."""

    async def load(self, ids: Sequence[str], position: Position | None = None) -> Loaded:
        """The records of `ids` and the catalog, at one moment, and the groups that those name.

        Raises `OffsetMoved`.
        """

    async def commit(
        self, change: Change, loaded: Loaded, position: Position | None = None
    ) -> bool:
        """Write all of a change, or nothing.

        Returns False if, since `loaded` was loaded, someone wrote what bears on it: step again.
        Raises `OffsetMoved` and `StoreMismatch`.
        """


#: Counts a share of a batch on its shard.
CountShare: TypeAlias = Callable[[Shard, Batch], Awaitable[T]]


class Store(_ReadsAndReserves, Protocol):
    async def by_share(
        self, batch: Batch, position: Position | None, count: CountShare[T]
    ) -> list[T]:
        """Call `count` for each shard that has yet to count a batch, and return the results.

        Raises `OffsetMoved` if none has, or if the batch spans one of the `shard_offsets`.
        """

    async def offsets(self, partitions: Sequence[str]) -> dict[str, int]:
        """The next offset of each of these partitions that has one: the least of any shard."""

    async def shard_offsets(self, partition: str) -> list[int]:
        """The offsets at which shards have a partition, in order and without repeats."""

    async def moved(self, partition: str) -> Move | None:
        """What any shard remembers of a partition's move."""

    async def mark_moved(self, partition: str, move: Move) -> None:
        """Have every shard remember it. A store of one shard needn't."""

    async def first_node(self) -> str:
        """Where shard 0 was last found. A cluster's client follows it elsewhere with no error."""

    async def catalog(self) -> Catalog:
        """Every stream that has sums, retired or not."""

    async def retire(self, streams: Sequence[Stream], last: float) -> None:
        """Move back the time at which some streams were last seen. Their sums stay."""

    async def spent(self, queue_hours: Sequence[QueueHour]) -> list[int]:
        """The places taken from each queue's hour."""

    async def journal(self, before: float) -> list[Bucket]:
        """The journal's buckets that start before a time, oldest first."""

    async def versions(self) -> dict[str, str]:
        """The version of every document, by name."""

    async def document(self, name: str) -> Document | None: ...

    async def swap(
        self,
        name: str,
        version: str | None,
        data: bytes | None,
        consumed: Mapping[Bucket, bytes] | None = None,
    ) -> str | None:
        """Replace a document that is at `version` (None: absent); no `data` deletes it.

        In the same moment, take the `consumed` rows, as they were read, off their journal buckets;
        rows appended since then stay. Returns the new version, or None if anything had changed.
        """

    async def rebuilt(self) -> Rebuild | None: ...

    async def mark_rebuilt(self, rebuild: Rebuild) -> None: ...
