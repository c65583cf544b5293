"""Every sum that is kept. The numbers and sizes here are part of the stored format."""

from enum import Enum, IntFlag, unique

import numpy as np

from monitor.stats.ensemble import DIAGNOSES
from monitor.stats.grid import CONFIDENCE, POSITIVE, SLACK, Floats, Ints

MAX_CLASSWISE = 100
MAX_MULTICLASS = 20
MAX_TRACKED_MEMBERS = 32

EVENT_COUNTS = ("predictions", "labels", "duplicates", "conflicts", "rejected")
SIGNALS = (
    "disagreement",
    "entropy",
    "normalized_entropy",
    "confidence_variance",
    "mutual_information",
)
ACTIONS = ("review", "abstain", "audit")

#: Weakest first: a label from a later source replaces one from an earlier.
SOURCES = ("feedback", "outcome", "review")

#: The λ for which the report shows what routing would do. A request's *level* is the number of
#: these, from the cheapest up, at which it would be answered.
PENALTIES = (0.1, 0.5, 1.0, 5.0, 10.0, 25.0, 50.0, 100.0)
LEVELS = len(PENALTIES) + 1

#: Upper edges of the bins of expected loss; one more bin takes the rest.
LOSS_EDGES = np.sinh(np.linspace(np.arcsinh(-1.0), np.arcsinh(10_000.0), 191))

#: Disagreement is counted in a bin for exactly 0, then in twentieths.
DISAGREEMENT_BINS = 21

#: Disagreement against normalised entropy is counted in tenths of each.
JOINT_BINS = 10


class Reason(IntFlag):
    """Why a request left as an escalation. In events, the name in lower case."""

    LOW_CONFIDENCE = 1
    DISAGREEMENT = 2
    ENTROPY = 4
    ABSTAINED = 8
    NO_CONFIDENCE = 16
    OVER_BUDGET = 32
    AUDIT = 64


REASONS = tuple(str(reason.name).lower() for reason in Reason)

#: The reasons that hold an answer back.
RISKY = int(~(Reason.OVER_BUDGET | Reason.AUDIT))


def name_check(fingerprints: Ints) -> Ints:
    """Few enough bits that their sum stays exact."""
    return fingerprints & 0xFFFF


def disagreement_bin(disagreement: Floats) -> Ints:
    return np.ceil((disagreement - SLACK) * (DISAGREEMENT_BINS - 1)).astype(np.intp)


@unique
class Table(Enum):
    """A row of sums: (number, size), or (number, size for each bin, True)."""

    # Of the deployment, by time of arrival.
    EVENTS = 1, len(EVENT_COUNTS)
    WAITING_LABELS = 2, 1

    # Of every prediction.
    PREDICTIONS = 10, 1
    FOLDED = 11, 1
    STATED_N = 12, CONFIDENCE.size
    STATED_SUM = 13, CONFIDENCE.size
    SIGNAL_N = 14, len(SIGNALS)
    SIGNAL_SUM = 15, len(SIGNALS)
    UNCERTAIN = 16, 1
    DIAGNOSIS_N = 17, len(DIAGNOSES)
    JOINT_N = 18, JOINT_BINS**2
    ESCALATED = 19, 1
    REASON_N = 20, len(REASONS)
    ACTION_N = 21, len(ACTIONS)
    DEMAND = 22, len(LOSS_EDGES) + 1
    DECIDED = 23, 1
    CONSISTENT = 24, 1
    REGRET = 25, 1
    STATED_LEVEL_N = 26, LEVELS
    CALIBRATED_LEVEL_N = 27, LEVELS
    MEMBER_N = 28, MAX_TRACKED_MEMBERS
    MEMBER_MISSING = 29, MAX_TRACKED_MEMBERS
    MEMBER_DISSENT = 30, MAX_TRACKED_MEMBERS
    MEMBER_SCORED = 31, MAX_TRACKED_MEMBERS
    MEMBER_SCORE = 32, MAX_TRACKED_MEMBERS
    MEMBER_SCORE_SQUARES = 33, MAX_TRACKED_MEMBERS

    # Of labels that are reported apart.
    OTHER_N = 50, len(SOURCES)
    OTHER_RIGHT = 51, len(SOURCES)
    UNUSABLE = 52, 1
    REVIEWED = 53, len(REASONS) + 1  # by reason, then for any reason
    REVIEWED_WRONG = 54, len(REASONS) + 1
    REVIEW_SECONDS = 55, len(REASONS) + 1

    # In the journal only.
    DISAGREEMENT_N = 70, DISAGREEMENT_BINS
    DISAGREEMENT_SUM = 71, DISAGREEMENT_BINS
    LABEL_TIMES = 72, 1  # Σ prediction time, over the labels in GRADED_N

    # Of labelled requests. These are read only once `labels.mature_after` has passed.
    LABELLED = 100, 1
    GRADED_N = 101, CONFIDENCE.size
    GRADED_SUM = 102, CONFIDENCE.size
    GRADED_HITS = 103, CONFIDENCE.size
    SQUARES = 104, 1
    SQUARED_ERRORS = 105, 1
    UTILITY = 106, 1
    NORMALIZED_UTILITY = 107, 1
    ALWAYS_UTILITY = 108, 1
    ALWAYS_RUINED = 109, 1  # wrong answers under an infinite λ, which no sum could take back
    STATED_LEVEL_OUTCOMES = 110, 2 * LEVELS  # wrong, then right
    CALIBRATED_LEVEL_OUTCOMES = 111, 2 * LEVELS
    HELD_N = 112, CONFIDENCE.size  # reviews of low confidences: fair to recalibrate on
    HELD_SUM = 113, CONFIDENCE.size
    HELD_HITS = 114, CONFIDENCE.size
    POSITIVE_N = 115, POSITIVE.size
    POSITIVE_SUM = 116, POSITIVE.size
    POSITIVE_HITS = 117, POSITIVE.size
    CLASS_N = 118, MAX_CLASSWISE
    CLASS_SUM = 119, MAX_CLASSWISE
    CLASS_HITS = 120, MAX_CLASSWISE
    VECTOR_LENGTHS = 121, MAX_CLASSWISE + 1
    CLASSWISE = 122, MAX_CLASSWISE, True
    MULTICLASS = 123, MAX_MULTICLASS**2, True
    CLASS_CHECK = 124, MAX_CLASSWISE  # Σ a hash of the name: shows if one place held several

    def __init__(self, number: int, size: int, per_bin: bool = False) -> None:
        self.number = number
        self._size = size
        self._per_bin = per_bin

    # Tables are looked up all the time, and Enum's own hash is a Python call.
    __hash__ = object.__hash__

    def size(self, bins: int) -> int:
        return self._size * bins if self._per_bin else self._size


#: Tables that together make `Cells`.
CellTables = tuple[Table, Table, Table]
GRADED = Table.GRADED_N, Table.GRADED_SUM, Table.GRADED_HITS
HELD = Table.HELD_N, Table.HELD_SUM, Table.HELD_HITS
POSITIVES = Table.POSITIVE_N, Table.POSITIVE_SUM, Table.POSITIVE_HITS
BY_CLASS = Table.CLASS_N, Table.CLASS_SUM, Table.CLASS_HITS
