"""What is stored about groups: requests that share the tag that `drift.group_by` names.

A request's record says which group it is in, for a label that comes later. A group has a record
of its own, which says when it was counted. Every byte layout here is stored in Redis.

The request's *group note* is a hash of its model, version and tag. Release 0.1.0 passes over it,
and counts every request that it handles. The group's record lists the times of the predictions
through which it has counted, with labels and without, and a request made less than a day from one
of those is a repeat. If another worker has changed that record, the commit writes nothing and the
batch is stepped again.

A group's record is kept for a day and `join.horizon` after the group last counted. If labels
mature and have no default, it is a day and `labels.mature_after`, where that is longer.
"""

import re
import struct
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from monitor.config.base import DAY
from monitor.join import records
from monitor.join.records import PREDICTION_HEAD, Entries
from monitor.scoring.scores import Scores
from monitor.stats.grid import Ints
from monitor.streams import digest

#: A group counts again through a request that was made at least this far from those that counted.
COUNTS_AGAIN = DAY

#: In place of a group's number: the request is in none, or it is a repeat, which the drift tests
#: leave out because its group counts through another.
NO_GROUP, REPEAT = 0, -1

#: A group's record has one of these for each time that it counted: whether through a label or a
#: prediction, that request's time, and the second until which this must be remembered.
COUNT = struct.Struct("<?dI")
_FOR_EVER = 2**32 - 1

#: A group note is a note with no tail, whose `stream` holds a group's number or REPEAT.
_NUMBER = records.span(PREDICTION_HEAD, "stream")
_NOTE_START = records.JUDGED + struct.pack("<HI", PREDICTION_HEAD.itemsize, 0)
_ANY_NOTE = re.compile(re.escape(_NOTE_START) + b".{4}(.{8})", re.DOTALL)


def group_numbers(scores: Scores) -> Ints:
    """Each row's group, or NO_GROUP. A number is a hash, and differs by model and version."""
    numbers = np.zeros(scores.size, np.intp)
    for index, (stream, model) in enumerate(zip(scores.streams, scores.models, strict=True)):
        if (tag := model.drift.group_by) and "tags" in scores.fields:
            rows, tags = np.flatnonzero(scores.stream == index), scores.tags
            values = [tags[row].get(tag, "") for row in rows.tolist()]
            own = {v: digest(stream.model, stream.version, tag, v) for v in set(values) if v}
            numbers[rows] = [own.get(value, NO_GROUP) for value in values]
    return numbers


def record_id(group: int) -> str:
    """The id of a group's record. A request's id is trimmed, so it never begins with a space."""
    return f" {group:x}"


def is_record_id(id: str) -> bool:
    return id.startswith(" ")


def named_in(stored: Iterable[bytes]) -> list[str]:
    """The ids of the groups that some requests' records are in."""
    numbers = map(_number, set(_ANY_NOTE.findall(b"".join(stored))))
    return [record_id(number) for number in numbers if number != REPEAT]


def notes(predictions: NDArray[np.void], numbers: Ints | int) -> list[bytes]:
    """A group note for each of these heads of predictions, to go anywhere after its entry."""
    head = records.note_heads(predictions)
    head["stream"] = numbers
    return Entries.plain(head, records.blanks(len(head))).pack()


def noted(predictions: NDArray[np.void], stored: Iterable[bytes]) -> Ints:
    """What each prediction's record says of it: REPEAT, or else its group or NO_GROUP."""

    def read(repeat: bytes, record: bytes) -> int:
        start = record.find(repeat[: _NUMBER.start])
        if start < 0:
            return NO_GROUP
        return REPEAT if repeat in record else _number(record[start:][_NUMBER])

    return np.fromiter(map(read, notes(predictions, REPEAT), stored), np.intp, len(predictions))


def _number(packed: bytes) -> int:
    return int.from_bytes(packed, "little", signed=True)


class GroupCounts:
    """Holds the records of groups that were loaded for a batch, as the groups count."""

    def __init__(self, loaded: Mapping[str, bytes], now: float) -> None:
        self._loaded, self._now = loaded, now
        #: The records that have changed, each with the seconds to keep it.
        self.changed: dict[str, tuple[bytes, float]] = {}

    def count(self, group: int, by_label: bool, time: float, lifetime: float) -> bool:
        """Count a group through a request that was made at `time`, unless that is a repeat."""
        id, kept = record_id(group), b""
        record = self.changed[id][0] if id in self.changed else self._loaded.get(id, b"")
        for was_by_label, then, until in COUNT.iter_unpack(record):
            if until > self._now:
                if was_by_label == by_label and abs(time - then) < COUNTS_AGAIN:
                    return False
                kept += COUNT.pack(was_by_label, then, until)
        until = int(min(self._now + lifetime, _FOR_EVER))
        self.changed[id] = kept + COUNT.pack(by_label, time, until), lifetime
        return True
