"""The figures that metrics and reports show. `compute` fills them in.

A figure that doesn't apply, such as accuracy without labels, is None.
"""

from dataclasses import dataclass

from monitor.stats.grid import Cells, Floats


@dataclass(frozen=True, slots=True)
class Answered:
    """The headline: the requests that were answered automatically, and how often wrongly.

    `labelled` is None for a period in which release 0.1.0 counted labels, as it kept no such sum.
    """

    requests: int
    coverage: float | None
    labelled: int | None
    error: float | None
    error_interval: tuple[float, float] | None


@dataclass(frozen=True, slots=True)
class Uncertainty:
    """How unsure the predictions were, and how much the members of an ensemble differed."""

    disagreement: float | None
    entropy: float | None
    normalized_entropy: float | None
    confidence_variance: float | None
    mutual_information: float | None
    uncertain_rate: float | None
    diagnoses: dict[str, float] | None


@dataclass(frozen=True, slots=True)
class CalibrationFigures:
    """How well confidence matched accuracy. docs/statistics.md defines each measure."""

    truthful_confidence: float | None = None
    noise_floor: float | None = None
    ece: float | None = None
    brier: float | None = None
    truthful_confidence_fixed: float | None = None
    truthful_confidence_quantile: float | None = None
    truthful_classwise: float | None = None
    truthful_multiclass: float | None = None
    overconfidence: float | None = None  # confidence less accuracy, over the labelled requests


@dataclass(frozen=True, slots=True)
class Decisions:
    """What routing did with the requests, and what that earned."""

    escalated: int
    escalation_rate: float | None
    reasons: dict[str, int]
    actions: dict[str, int]
    utility: float | None
    utility_always_answer: float | None
    normalized_utility: float | None
    policy_consistency: float | None
    normalized_regret: float | None
    auarc: float | None


@dataclass(frozen=True, slots=True)
class PenaltyRow:
    """What routing would have done had λ been `penalty` for every request."""

    penalty: float
    escalated_stated: float | None
    escalated_calibrated: float | None
    utility_always_answer: float | None
    utility_stated: float | None
    utility_calibrated: float | None
    #: The labelled requests that would have been answered, and the share of them that was wrong.
    labelled_stated: int
    labelled_calibrated: int
    error_stated: float | None
    error_calibrated: float | None


@dataclass(frozen=True, slots=True)
class Bin:
    """One bin of a reliability diagram: the mean stated probability, and the observed rate."""

    lower: float
    upper: float
    count: int
    stated: float
    observed: float


@dataclass(frozen=True, slots=True)
class Positives:
    """The expected and observed number of positives among a binary task's labelled requests."""

    labelled: int
    expected: float
    observed: int
    reliability: list[Bin]


@dataclass(frozen=True, slots=True)
class ClassRow:
    """Confidence and accuracy for one class."""

    name: str
    labelled: int
    mean_confidence: float
    accuracy: float


@dataclass(frozen=True, slots=True)
class Member:
    """How one member of an ensemble behaved."""

    name: str
    requests: int
    missing_rate: float
    dissent_rate: float | None
    mean_score: float | None
    score_deviation: float | None


@dataclass(frozen=True, slots=True)
class Reviews:
    """How many requests were reviewed, how often they were wrong, and how long it took."""

    reviewed: int
    wrong_rate: float
    mean_seconds: float


@dataclass(frozen=True, slots=True)
class OtherLabels:
    """Labels from an untrusted source. They are left out of accuracy and calibration."""

    labelled: int
    accuracy: float


@dataclass(frozen=True, slots=True)
class Shapes:
    """The sums behind the figures, for charts and for comparing with a baseline."""

    graded: Cells
    stated_n: Floats
    stated_sum: Floats
    joint: Floats  # requests by tenth of disagreement, then of normalised entropy


@dataclass(frozen=True, slots=True)
class Figures:
    """Every figure for one model, segment or version over one window."""

    predictions: int
    labelled: int
    label_coverage: float | None
    accuracy: float | None
    mean_confidence: float | None
    folded: int
    unusable_labels: int
    answered: Answered
    uncertainty: Uncertainty
    calibration: CalibrationFigures
    decisions: Decisions
    penalties: list[PenaltyRow]
    reliability: list[Bin]
    positives: Positives | None
    classes: list[ClassRow]
    members: list[Member]
    reviews: dict[str, Reviews]  # by reason, and under "any" for all that were held back
    other_labels: dict[str, OtherLabels]
    shapes: Shapes
