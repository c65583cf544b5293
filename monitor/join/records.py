"""A request's record: what is stored under its id for as long as labels may join it.

A record is a string of entries, one for each prediction or label, and it only ever grows. An entry
is a head of fixed size and then a tail, and a prediction's may be followed by a note. Every number
and byte layout here is stored in Redis.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntFlag
from functools import cache, lru_cache
from itertools import starmap
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from monitor.routing.reasons import Reason
from monitor.scoring.answers import SPARE_BITS, Value
from monitor.scoring.classes import MAX_CLASSWISE
from monitor.scoring.columns import lengths
from monitor.scoring.notes import read_note
from monitor.stats.grid import Bools, Ints
from monitor.streams import digest

# An entry begins with its kind.
BARE = b"\xfeP"  # a prediction that came without an outcome
JUDGED = b"\xfeC"  # a prediction that came with `correct`, which applies to it alone
SHARING = b"\xfeS"  # a prediction that came with `label`, which applies to bare ones too
LABEL = b"\xfeL"
KINDS = frozenset({BARE, JUDGED, SHARING, LABEL})

#: Where a label came from. The number of each is its index, and a higher one outranks a lower.
SOURCES = ("feedback", "outcome", "review")
OUTCOME, REVIEW = SOURCES.index("outcome"), SOURCES.index("review")

#: In place of `correct` or of a true class.
UNKNOWN = -1


class Trait(IntFlag):
    """Facts about a prediction, one bit each."""

    NAMED = 1  # its classes have names
    UNORDERED = 2  # its classes came in no order: as the keys of a map, or with votes
    TIMED = 4  # it came with a `time`
    DEFAULTED = 8  # `labels.default` is its outcome until a label comes
    CARRIED = 16  # it came inside a label
    SUPERSEDED = 32  # a label had already carried it, and that copy is the one that is graded
    ANSWERED = 64  # the model's own `decision` was to answer
    ABSTAINED = 128  # or to abstain


#: How every entry begins, whatever its kind. The commit script reads no further.
_START = [
    ("kind", "S2"),
    ("length", "<u2"),  # of the whole entry
    ("model", "<u4"),  # `name_hash`; 0 in a label that is for every model
    ("version", "<u4"),  # `name_hash`; in a label, see `DELAYED`
]

#: The tail has the prediction's vector (`vector_layout`), then the label of a SHARING entry.
PREDICTION_HEAD = np.dtype(
    [
        *_START,
        ("stream", "<i8"),  # the number of the stream that it was counted in
        ("time", "<f8"),
        ("confidence", "<f8"),  # NaN if it has none
        ("penalty", "<f4"),
        ("answer", "<u4"),  # the hash of the answer's spelling, or 0
        ("classes", "<u2"),  # the length of its vector, or 0
        ("top", "<u2"),  # the answer's index in the vector
        ("class_slot", "u1"),  # the answer's slot in the tables by class, or NO_SLOT
        ("traits", "u1"),
        ("reasons", "u1"),  # `Reason` bits, and `SECOND_RULE`
        ("stated_level", "u1"),  # in the low four bits; the high four are `OWN_TRUST`
        ("calibrated_level", "u1"),  # in the low four bits, and `ON_HOLD`
        ("correct", "i1"),  # by its own outcome or its default: 1, 0 or UNKNOWN
        ("truth", "i1"),  # the true class by the same outcome, or UNKNOWN
    ]
)

#: The tail is the label's value (`pack_value`), if it has one.
LABEL_HEAD = np.dtype(
    [
        *_START,
        ("source", "u1"),
        ("correct", "i1"),  # as the label states it: 1, 0 or UNKNOWN
        ("timed", "?"),  # whether it came with a `time`
        ("time", "<f8"),
        ("arrived", "<f8"),
    ]
)


#: In format 2, `stated_level` may have this bit, and below it a bit for each source that was
#: trusted when the prediction was counted. Without it, the store's `Basis` says which were.
OWN_TRUST, TRUST_SHIFT = 0x80, 4
LEVEL_BITS = 0x0F
#: In format 2, `calibrated_level` has this bit in place of `Reason.HOLD`.
ON_HOLD = 0x40

#: Release 0.1.0 grades by the first rule (`first_rule`). An entry that was made under the second
#: has this bit in a prediction's `reasons`, or `LABEL_SECOND_RULE` in a label's `version`.
SECOND_RULE, REASON_BITS = 0x80, 0x7F
#: The flags in a label's `version`. Its other bits are those of the label's fingerprint, if the
#: label is too long to be stored whole.
DELAYED, LABEL_SECOND_RULE = 1, 2


def reasons_of(head: NDArray[np.void]) -> Ints:
    """The `Reason` bits of some predictions' heads."""
    held = head["calibrated_level"] & ON_HOLD > 0
    reasons: Ints = head["reasons"] & REASON_BITS | held * int(Reason.HOLD)
    return reasons


@cache
def vector_layout(classes: int, named: bool) -> np.dtype[np.void]:
    """The probabilities, and each class's spelling hash and slot if they have names.

    A vector of more than `MAX_CLASSWISE` classes is not stored.
    """
    names = [("names", "<u4", (classes,)), ("slots", "u1", (classes,))] if named else []
    return np.dtype([("probs", "<f4", (classes,)), *names])


def span(head: np.dtype[np.void], first: str, last: str | None = None) -> slice:
    """The bytes of an entry that hold a field of its head, or a run of fields."""
    fields: Any = head.fields
    kind, start = fields[last or first]
    return slice(fields[first][1], start + kind.itemsize)


KIND = span(PREDICTION_HEAD, "kind")
MODEL = span(PREDICTION_HEAD, "model")
#: A record holds at most one prediction from each owner: a model and its version.
OWNER = span(PREDICTION_HEAD, "model", "version")
TRAITS = span(PREDICTION_HEAD, "traits").start
_REASONS = span(PREDICTION_HEAD, "reasons").start
_ARRIVED, _FLAGS = span(LABEL_HEAD, "arrived").start, span(LABEL_HEAD, "version").start

#: A note has the head of a JUDGED prediction that is SUPERSEDED and has no model, because release
#: 0.1.0 passes over such an entry. Its tail is a `Note` and then the tags, whose length is in the
#: head's `answer`. Either may be empty. With no tail, it is a group note.
_NO_MODEL = bytes(4)

Tails: TypeAlias = NDArray[np.object_]
_BLANK = np.array([b""], object)


@dataclass(frozen=True)
class Entries:
    """Predictions' entries or labels' entries, in columns."""

    head: NDArray[np.void]
    tails: Tails
    #: Each prediction's encoded `Note`. Most are empty, as all labels' are.
    notes: Tails
    #: Each prediction's tags as JSON, or empty.
    tags: Tails

    @classmethod
    def plain(cls, head: NDArray[np.void], tails: Tails) -> Self:
        """Entries with no notes or tags."""
        return cls(head, tails, blanks(len(head)), blanks(len(head)))

    @classmethod
    def parse(cls, entries: Sequence[bytes], head: np.dtype[np.void]) -> Self:
        size, heads, total = head.itemsize, heads_of(entries, head), sum(map(len, entries))
        if total == size * len(entries):
            return cls.plain(heads, blanks(len(entries)))
        ends = heads["length"].astype(np.intp)
        if total == ends.sum():
            return cls.plain(heads, objects([entry[size:] for entry in entries]))
        starts = np.full(len(entries), size)
        rest = [entry[end:] for entry, end in zip(entries, ends.tolist(), strict=True)]
        notes = heads_of(rest, head)
        tags_from = notes["length"].astype(np.intp) - notes["answer"]
        columns = (
            (entries, starts, ends),
            (rest, starts, tags_from),
            (rest, tags_from, lengths(rest)),
        )
        return cls(heads, *starmap(_pieces, columns))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        heads = b"".join([part.head.tobytes() for part in parts])
        tails = np.concatenate([part.tails for part in parts])
        notes = np.concatenate([part.notes for part in parts])
        tags = np.concatenate([part.tags for part in parts])
        return cls(np.frombuffer(heads, parts[0].head.dtype), tails, notes, tags)

    def __len__(self) -> int:
        return len(self.head)

    def take(self, rows: Ints) -> Self:
        columns = self.tails.take(rows), self.notes.take(rows), self.tags.take(rows)
        return type(self)(self.head.take(rows), *columns)

    def has(self, trait: Trait) -> Bools:
        """Which of these predictions have a trait."""
        found: Bools = self.head["traits"] & int(trait) > 0
        return found

    def copy(self) -> Self:
        """A copy whose heads may be changed. numpy is far slower to copy them field by field."""
        head = np.frombuffer(bytearray(self.head.data), self.head.dtype)
        return type(self)(head, self.tails, self.notes, self.tags)

    def pack(self) -> list[bytes]:
        if not len(self):
            return []
        head, tails = self.copy().head, self.tails.tolist()
        notes, tags = self.notes.tolist(), self.tags.tolist()
        head["length"] = head.itemsize + (lengths(tails) if any(tails) else 0)
        parts = [_each(head), tails]
        if any(notes) or any(tags):
            heads, of_tags = note_heads(head), lengths(tags)
            size = of_tags + (lengths(notes) if any(notes) else 0)
            heads["answer"], heads["length"] = of_tags, head.itemsize + size
            starts = _each(heads)
            for row in np.flatnonzero(size == 0).tolist():
                starts[row] = b""
            parts += starts, notes, tags
        if len(parts := list(filter(any, parts))) == 1:
            return parts[0]
        return list(map(b"".join, zip(*parts, strict=True)))


def heads_of(entries: Sequence[bytes], head: np.dtype[np.void]) -> NDArray[np.void]:
    """The heads of some entries. That of an empty one is all zeros."""
    return np.array(entries, f"S{head.itemsize}").view(head)


def _each(heads: NDArray[np.void]) -> list[bytes]:
    each: list[bytes] = heads.view(f"V{heads.itemsize}").tolist()
    return each


def _pieces(strings: Sequence[bytes], starts: Ints, ends: Ints) -> Tails:
    """A slice of each string."""
    if not (starts < ends).any():
        return blanks(len(strings))
    bounds = zip(strings, starts.tolist(), ends.tolist(), strict=True)
    return objects([string[start:end] for string, start, end in bounds])


def note_heads(predictions: NDArray[np.void]) -> NDArray[np.void]:
    """The head of a note for each of these heads of predictions."""
    head = np.zeros(len(predictions), PREDICTION_HEAD)
    head["kind"], head["traits"] = JUDGED, Trait.SUPERSEDED
    # The commit script takes entries with the same owner to be related.
    head["version"] = predictions["model"] ^ predictions["version"]
    return head


def blanks(size: int) -> Tails:
    return _BLANK.repeat(size)


def objects(values: Sequence[Any]) -> NDArray[np.object_]:
    """An array of the values as they are. `np.array` would cut the zeros off the end of bytes."""
    return np.fromiter(values, object, len(values))


# The cache is for a flood of events on one id, whose record would be split again for each.
@lru_cache(maxsize=8)
def split(record: bytes) -> tuple[bytes, ...]:
    """A record's entries, each with its note, less group notes and any unknown kinds."""
    found: list[bytes] = []
    start = 0
    while start < len(record):
        end = start + (record[start + 2] | record[start + 3] << 8)
        kind = record[start : start + 2]
        if kind == JUDGED and record[start + 4 : start + 8] == _NO_MODEL:
            if end - start > PREDICTION_HEAD.itemsize:
                found[-1] += record[start:end]
        elif kind in KINDS:
            found.append(record[start:end])
        start = end
    return tuple(found)


def without_note(entry: bytes) -> bytes:
    return entry[: entry[2] | entry[3] << 8]


def by_first_rule(entry: bytes) -> bool:
    """Whether the entries that this one met when it was added were graded by the first rule."""
    if entry[KIND] == LABEL:
        return not entry[_FLAGS] & LABEL_SECOND_RULE
    return not entry[_REASONS] & SECOND_RULE


def label_version(fingerprint: int) -> int:
    """The `version` of a new label, given its fingerprint if it is long, or else 0."""
    return fingerprint & ~SPARE_BITS | LABEL_SECOND_RULE


def is_lone_label(record: bytes) -> bool:
    return record[:2] == LABEL and len(record) == record[2] | record[3] << 8


def is_lone_prediction(record: bytes) -> bool:
    """Whether a record is one prediction and at most its note."""
    end = record[2] | record[3] << 8
    if (
        end < len(record)
        and record[end + 4 : end + 8] == _NO_MODEL
        and record[end : end + 2] == JUDGED
    ):
        length = record[end + 2] | record[end + 3] << 8
        end += length if length > PREDICTION_HEAD.itemsize else 0
    return end == len(record) and record[:2] != LABEL


@lru_cache(maxsize=4_096)
def name_hash(name: str | None) -> int:
    """32 bits that stand for a model's or a version's name, and 0 for no name."""
    return 0 if name is None else digest(name) >> 31 or 1


def pack_value(value: Value) -> bytes:
    """A label's value: "=" before text, or "#" before an integer's digits."""
    return b"=" + value.encode(errors="replace") if isinstance(value, str) else b"#%d" % value


def pack_texts(texts: list[str]) -> list[bytes]:
    """`pack_value` for each of some texts, which have no line breaks."""
    return pack_value("\n=".join(texts)).split(b"\n")


def unpack_value(packed: bytes) -> Value:
    return packed[1:].decode() if packed.startswith(b"=") else int(packed[1:])


def arrival(label: bytes) -> float:
    """When a label's entry was processed."""
    arrived: float = struct.unpack_from("<d", label, _ARRIVED)[0]
    return arrived


def as_delayed(label: bytes) -> bytes:
    """Flag a label that waited so long to be processed that its prediction may have expired."""
    return label[:_FLAGS] + bytes([label[_FLAGS] | DELAYED]) + label[_FLAGS + 1 :]


def with_trait(prediction: bytes, trait: Trait) -> bytes:
    return prediction[:TRAITS] + bytes([prediction[TRAITS] | trait]) + prediction[TRAITS + 1 :]


def class_fingerprints(tail: bytes, classes: int, named: bool) -> bytes:
    """The part of a prediction's tail that names its classes. Empty if they aren't stored."""
    return tail[4 * classes : 8 * classes] if named and classes <= MAX_CLASSWISE else b""


def own_label(prediction: bytes, shared: bool) -> bytes:
    """The outcome that a prediction came with, as a label's entry.

    When it is `shared` with other models' predictions, it says nothing of whether they are right.
    """
    own = np.frombuffer(prediction, PREDICTION_HEAD, count=1)[0]
    stored = int(own["classes"]) if own["classes"] <= MAX_CLASSWISE else 0
    vector = vector_layout(stored, bool(own["traits"] & Trait.NAMED))
    end = int(own["length"])
    value = prediction[PREDICTION_HEAD.itemsize + vector.itemsize : end]
    note = Entries.parse([prediction], PREDICTION_HEAD).notes[0] if prediction[end:] else b""
    version = label_version(read_note(note).label)
    length, correct = LABEL_HEAD.itemsize + len(value), UNKNOWN if shared else own["correct"]
    head = LABEL, length, 0, version, OUTCOME, correct, True, own["time"], 0
    return np.array(head, LABEL_HEAD).tobytes() + value
