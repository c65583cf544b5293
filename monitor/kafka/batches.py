"""Batches as they come from the reader, and how they are cut and joined."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

from monitor.service.messages import Fetched, Message

#: A batch is kept this small because JSON can take 30 times its size once it is decoded.
MAX_BATCH_BYTES = 3 * 2**20


class Read(NamedTuple):
    fetched: Fetched
    #: The bytes of its messages' values.
    size: int
    #: Numbers the seek that it follows. A later seek makes it stale.
    seek: int

    def joined(self, later: "Read", batch_size: int) -> "Read | None":
        """Both as one batch, if the later follows on from this one and there is room for it."""
        partition, start, end, messages = self.fetched
        if (
            (later.seek, later.fetched.start) != (self.seek, end)
            or len(messages) + len(later.fetched.messages) > batch_size
            or self.size + later.size > MAX_BATCH_BYTES
        ):
            return None
        both = Fetched(partition, start, later.fetched.end, messages + later.fetched.messages)
        return Read(both, self.size + later.size, self.seek)

    def pieces(self) -> Iterator["Read"]:
        """Batches that fit `MAX_BATCH_BYTES`, or else hold one message."""
        rest = self
        while rest.size > MAX_BATCH_BYTES and len(messages := rest.fetched.messages) > 1:
            count = bisect_right(list(accumulate(sizes(messages))), MAX_BATCH_BYTES) or 1
            first, others = split(rest.fetched, [messages[count].offset])
            yield Read(first, size := sum(sizes(first.messages)), self.seek)
            rest = Read(others, rest.size - size, self.seek)
        yield rest


def sizes(messages: Iterable[Message]) -> list[int]:
    return [len(message.value or b"") for message in messages]


def split(fetched: Fetched, offsets: Collection[int]) -> Iterator[Fetched]:
    """A batch in parts, none of which spans any of these offsets."""
    partition, start, end, messages = fetched
    for at in sorted({offset for offset in offsets if start < offset < end}):
        cut = bisect_left(messages, at, key=attrgetter("offset"))
        yield Fetched(partition, start, at, messages[:cut])
        start, messages = at, messages[cut:]
    yield Fetched(partition, start, end, messages)
