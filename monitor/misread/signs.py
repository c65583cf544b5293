"""What is counted to notice misread input, and how the counts and their examples are stored.

Signs go by time of arrival, so they show at once when an input is mended. They are rows in buckets
of their own, which release 0.1.0 never reads. Every number here is stored: never reuse one.
"""

import json
import math
from collections.abc import Iterable, Mapping
from enum import IntEnum, unique
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from monitor.config.base import DAY
from monitor.config.settings import RetentionSettings
from monitor.streams import digest
from monitor.sums.appends import Appends
from monitor.sums.buckets import EXAMPLES, TOTAL, Bucket, kept_for
from monitor.sums.rows import ROW, SLOT_BITS, pack_sums

#: The ways in which input is misread. The set is closed because it labels a metric.
MisreadKind: TypeAlias = Literal[
    "absent_field",
    "unjoined_labels",
    "repeated_ids",
    "unreadable_confidences",
    "contradicted_answers",
    "unusable_labels",
    "no_overlap",
    "partial_overlap",
    "labels_from_one",
    "placeholder_labels",
    "listed_labels",
    "confidences_out_of_ten",
    "index_or_name",
    "class_order",
    "merged_classes",
    "escalated_labels",
    "absent_tag",
    "few_groups",
    "unset_outcomes",
    "unset_scores",
    "unset_answers",
    "unset_labels",
]

#: The stream number of the signs that belong to no one model.
SOURCES = 2

#: Answers and labels are counted in this many slots, by fingerprint.
VOCABULARY = 1_024

#: An example outlasts the longest window in which a running deployment looks for signs.
EXAMPLE_KEPT = 8 * DAY
_LONGEST_QUOTE = 60
_as_json = json.JSONEncoder(ensure_ascii=False).encode
#: Where a field or tag is absent, its example names this many of those that are there.
KEYS_SHOWN = 3
#: Where answers and labels differ, the example has up to this many values of each.
VALUES_SHOWN = 3


@unique
class Sign(IntEnum):
    """Each is a table's number. One that has slots says what they are."""

    PREDICTIONS = 1
    ESCALATED = 2
    CONFLICTS = 3
    UNREADABLE = 4  # predictions that were counted, and whose reply held no confidence
    OUT_OF_RANGE = 5  # predictions that were refused for their confidence or probabilities
    CONTRADICTED = 6
    UNORDERED = 7  # predictions whose classes were given no order
    MERGED = 8  # predictions that list classes which differ only in case
    ZERO_OUTCOMES = 9  # predictions whose outcome is a Protobuf zero, and may have been unset

    LABELS = 10  # meetings of a label with a prediction, as are the next seven
    UNUSABLE = 11
    COMPARED = 12  # the label was compared with an answer that is not a class of a vector
    MATCHED = 13
    CLAIMED = 14  # the sum of the confidences of those compared
    INDEX_OR_NAME = 15
    INDEX_OF_UNORDERED = 16
    # These two are by fingerprint, and are counted only in a batch where nothing matched.
    ANSWER_WORDS = 17
    LABEL_WORDS = 18

    TRUSTED = 20  # requests with a trusted label, other than audits and defaults
    TRUSTED_ESCALATED = 21

    # These two are by `field_slot`, and count the messages of a batch in which none or some had it.
    # For a model they are by `group_slot`, and count the predictions without and with its tag.
    FIELD_ABSENT = 30
    FIELD_FOUND = 31
    DROPPED_TAGS = 32
    REPEATS = 33  # by `group_slot`: predictions whose group had already counted

    # These three are by `word_slot`. They count the answers and the labels that were compared, and
    # the confident answers that were wrong, but not in a large batch of free text.
    SAID = 40
    MEANT = 41
    SAID_IN_VAIN = 42
    # These two are counted only in a batch where most answers are wrong.
    ONE_ABOVE = 43  # by the answer's number: labels that are one more than it
    ZERO_LABELS = 44
    # These three count labels, in slot 0 if the answer was wrong and in slot 1 if it was right.
    PLACEHOLDERS = 45  # such as "N/A"
    LISTS = 46
    TENTHS = 47  # the confidence is a whole or half percentage, over 1 and up to 10

    # These belong to no one model.
    UNLABELLED = 50  # predictions that came without an outcome
    NEW_LABELS = 51
    UNJOINED = 52  # labels that began to wait for a prediction, less those that stopped
    # These two are by the shape of an id, and count the batches that had it.
    PREDICTION_IDS = 53
    LABEL_IDS = 54
    UNSET_LABELS = 55  # in slot 0 those whose outcome is a Protobuf zero, and in slot 1 the others

    # These three count a model's predictions in which the field is a Protobuf zero.
    ZERO_CONFIDENCES = 60
    ZERO_PROBABILITIES = 61
    ZERO_ANSWERS = 62


def stream_of(model_hash: int) -> int:
    """The stream number of a model's signs. No stream of predictions has a negative one."""
    return -model_hash


def field_slot(field: str, path: str) -> int:
    """A setting that is changed gets a new slot, and so a fresh start."""
    return digest(field, path) % (1 << SLOT_BITS)


def group_slot(tag: str) -> int:
    return field_slot("group_by", tag)


def sign_sums(
    stream: int, counts: Mapping[tuple[Sign, int], float], retention: RetentionSettings, now: float
) -> Appends:
    """Counts by sign and slot, as rows for each bucket that `now` is in."""
    rows = pack_sums({sign << SLOT_BITS | slot: count for (sign, slot), count in counts.items()})
    appends: Appends = {(stream, TOTAL, 0): (rows, math.inf)}
    for span, kept in kept_for(retention).items():
        start = int(now // span * span)
        appends[stream, span, start] = rows, start + span + kept - now
    return appends


class Signs:
    """The signs of one stream over some time."""

    def __init__(self, buckets: Iterable[bytes]) -> None:
        rows = np.frombuffer(b"".join(buckets), ROW)
        keys, index = np.unique(rows["key"], return_inverse=True)
        self._tables: dict[int, dict[int, float]] = {}
        for key, value in zip(
            keys.tolist(), np.bincount(index, rows["value"]).tolist(), strict=True
        ):
            table, slot = divmod(key, 1 << SLOT_BITS)
            self._tables.setdefault(table, {})[slot] = value

    def __getitem__(self, sign: Sign) -> int:
        # A correction may take back, in a short window, more than was added in it.
        return max(round(self.slots(sign).get(0, 0)), 0)

    def slots(self, sign: Sign) -> Mapping[int, float]:
        return self._tables.get(sign, {})


class Example(NamedTuple):
    """One case of a sign. Each part may be empty, and the first three are ready to be shown."""

    #: What identifies the request: its id, or for an absent field the keys that it has instead.
    request: str = ""
    #: What the input held, and what it was taken to mean or compared with.
    given: str = ""
    taken: str = ""
    #: Which of a kind's remedies fits.
    cause: Literal["", "threshold", "answer", "index", "numbers", "empty", "float", "alike"] = ""

    def encode(self) -> bytes:
        return json.dumps(self).encode()

    @classmethod
    def decode(cls, stored: bytes) -> Self:
        return cls(*json.loads(stored)[: len(cls._fields)]) if stored else cls()


def slot_example(sign: Sign, slot: int) -> int:
    """The number of the example of one slot of a sign."""
    return sign << SLOT_BITS | slot


def example_key(stream: int, number: int) -> Bucket:
    """`number` is a sign's, a `slot_example`, or for an absent field its slot."""
    return Bucket(stream, EXAMPLES, int(number))


def quote(value: object, end: bool = False) -> str:
    """A user's value as JSON writes it, cut to its start or to its `end`."""
    if not isinstance(value, str):
        text = _as_json(value)
        return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…"
    if len(value) > _LONGEST_QUOTE:
        value = "…" + value[-_LONGEST_QUOTE:] if end else value[:_LONGEST_QUOTE] + "…"
    return _as_json(value)
