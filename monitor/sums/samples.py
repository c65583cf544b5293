"""Samples of requests, from which a change is explained. Every byte layout here is stored.

A sample holds the requests of one model and period whose ids hash below its *cutoff*, and the
cutoff falls as the sample fills. So its size is bounded, and it doesn't depend on which worker
took which request, or in what order. This is the bottom-k, or theta, sketch.

Like a bucket of sums, a sample's bucket grows by appending and is compacted now and then.
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from operator import ior
from typing import Literal, Self, TypeAlias
from zlib import crc32

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.config.base import DAY, HOUR, MINUTE
from monitor.config.settings import RetentionSettings
from monitor.join.records import objects
from monitor.scoring.columns import lengths, number_values
from monitor.stats.grid import Ints
from monitor.streams import digest
from monitor.sums.buckets import Bucket

#: A model has samples of all its predictions, and of those that accuracy is measured on.
Population: TypeAlias = Literal["predictions", "labelled"]

#: The cutoff of a sample that has every request.
NO_CUTOFF = 2**32

REQUEST = np.dtype(
    [
        ("stream", "<i8"),
        ("time", "<f8"),
        ("confidence", "<f4"),
        ("disagreement", "<f4"),  # NaN in a labelled sample, and without an ensemble
        ("answer", "<u4"),  # the hash of its spelling, 1 more than an unnamed class's index, or 0
        ("positive", "i1"),  # in a binary task, whether the answer is the positive class; or −1
        ("held", "?"),
        ("correct", "i1"),  # −1 in a sample of predictions
    ]
)

#: Each part of a bucket begins as a compacted bucket of sums does, with the length that the bucket
#: may double before it is compacted. The length of the part's own body follows.
_PART_HEAD = struct.Struct("<IdI")
#: No request takes fewer bytes than this, so a shorter bucket isn't full.
_LEAST_BYTES = REQUEST.itemsize + 5
#: If ids and tags are longer than this on average, a sample holds fewer requests than its size.
_MOST_TEXT = 300


class _Part(msgspec.Struct, array_like=True):
    """Fields are stored by position, so a new one goes last."""

    size: int
    cutoff: int
    requests: bytes
    ids: list[str]
    #: The distinct sets of tags, and each request's index among them.
    tag_sets: list[bytes]
    tags: list[int]
    answers: dict[int, str]


_DECODER = msgspec.msgpack.Decoder(_Part)


def kept_by_span(retention: RetentionSettings) -> dict[int, float]:
    """The lengths of the periods that have samples, and how long each is kept once it ends.

    Samples are far larger than sums, so the longer ones are kept for less time.
    """
    return {5 * MINUTE: retention.minutes, HOUR: retention.hours / 4, DAY: retention.days / 2}


def sample_bucket(model: str, population: Population, span: int, start: int) -> Bucket:
    return Bucket(digest("sample", population, model, None), -span, start)


def is_sample(span: int) -> bool:
    return span <= -MINUTE


def id_hashes(ids: Sequence[str]) -> Ints:
    """The multiplication scrambles the CRC, which follows patterns in ids that count up."""
    crcs = np.fromiter(map(crc32, map(str.encode, ids)), np.uint32, len(ids))
    return (crcs * np.uint32(0x9E3779B1)).astype(np.intp)


def lowest(hashes: Ints, size: int, cutoff: int) -> tuple[Ints, int]:
    """The indices of at most `size` hashes, which are all those below the cutoff it returns."""
    below = np.flatnonzero(hashes < cutoff)
    if len(below) > size:
        cutoff = int(np.partition(hashes[below], size)[size])
        below = below[hashes[below] < cutoff]
    return below, cutoff


@dataclass(frozen=True)
class Sample:
    """Some requests in columns. `size` is the most that it may hold."""

    size: int
    cutoff: int
    requests: NDArray[np.void]
    ids: NDArray[np.object_]
    #: Each request's tags as JSON, or empty.
    tags: NDArray[np.object_]
    #: What the numbers in `answer` stand for, where that is known.
    answers: dict[int, str]

    @property
    def weight(self) -> float:
        """How many requests each one stands for."""
        return NO_CUTOFF / self.cutoff

    @classmethod
    def read(cls, bucket: bytes) -> Self:
        """Merge the parts of a bucket that isn't empty. The result is in order of hash."""
        parts = list(_parts(bucket))
        requests = np.frombuffer(b"".join([part.requests for part in parts]), REQUEST)
        ids = list(chain.from_iterable(part.ids for part in parts))
        tags = objects([part.tag_sets[index] for part in parts for index in part.tags])
        rows = _latest(ids, requests, tags) if len(set(ids)) < len(ids) else np.arange(len(ids))
        size, hashes = parts[-1].size, id_hashes(ids)[rows]
        kept, cutoff = lowest(hashes, size, min(part.cutoff for part in parts))
        kept = kept[np.lexsort((requests["stream"][rows[kept]], hashes[kept]))]
        rows, hashes = rows[kept], hashes[kept]
        own_ids, tags = objects(ids)[rows], tags[rows]
        text = (lengths(own_ids) + lengths(tags)).cumsum()
        kept = np.arange(len(rows))
        if (fitting := np.searchsorted(text, size * _MOST_TEXT, "right")) < len(rows):
            cutoff = max(int(hashes[fitting]), 1)
            kept = kept[hashes < cutoff]
        answers: dict[int, str] = reduce(ior, (part.answers for part in parts))
        return cls(size, cutoff, requests.take(rows[kept]), own_ids[kept], tags[kept], answers)

    def pack(self, compacted: bool = False) -> bytes:
        given = self.answers and self.answers.keys() & self.requests["answer"].tolist()
        answers = {number: self.answers[number] for number in given}
        columns = self.requests, self.ids.tolist(), self.tags.tolist()
        return pack_part(self.size, self.cutoff, *columns, answers, compacted)


def pack_part(
    size: int,
    cutoff: int,
    requests: NDArray[np.void],
    ids: list[str],
    tags: list[bytes],
    answers: dict[int, str],
    compacted: bool = False,
) -> bytes:
    """A part of a bucket, from the fields of a `Sample`."""
    part = _Part(size, cutoff, requests.tobytes(), ids, *number_values(tags), answers)
    body = msgspec.msgpack.encode(part)
    length = _PART_HEAD.size + len(body) if compacted else size * _LEAST_BYTES
    return _PART_HEAD.pack(0, length, len(body)) + body


def _parts(bucket: bytes) -> Iterator[_Part]:
    start, view = 0, memoryview(bucket)
    while start < len(bucket):
        body = start + _PART_HEAD.size
        start = body + _PART_HEAD.unpack_from(bucket, start)[-1]
        yield _DECODER.decode(view[body:start])


def _latest(ids: list[str], requests: NDArray[np.void], tags: NDArray[np.object_]) -> Ints:
    """The last row of each request, since a corrected label adds another.

    A prediction that a label carried may lack its tags, so those of an earlier row are copied.
    """
    latest: dict[tuple[str, int], int] = {}
    for row, key in enumerate(zip(ids, requests["stream"].tolist(), strict=True)):
        tags[row] = tags[row] or tags[latest.get(key, row)]
        latest[key] = row
    return np.fromiter(latest.values(), np.intp, len(latest))
