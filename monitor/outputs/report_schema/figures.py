"""The figures that a model, a segment and a version each have."""

from typing import Literal

from monitor.outputs.report_schema.base import ReportPart


class AnsweredReport(ReportPart):
    """The requests that were answered automatically, or in shadow mode would have been."""

    requests: int
    """The number that were not held back. An audited request counts, unless it was held too."""
    coverage: float | None
    """Their share of all requests."""
    labelled: int | None
    """How many of them have a trusted or audited label that is mature. It is null, as the next two
    are, if release 0.1.0 counted some of the window's labels."""
    error: float | None
    """The share of those whose answer was wrong."""
    error_interval: list[float] | None
    """The two ends of its 95% Wilson interval, which takes the labels to be independent."""


class DiagnosesReport(ReportPart):
    """Shares of ensemble requests, by which routing limits they exceeded."""

    agreed: float
    """Neither the limit on disagreement nor the limit on entropy. It may still be unsure."""
    split: float
    """Only the limit on disagreement."""
    diffuse: float
    """Only the limit on entropy."""
    ambiguous: float
    """Both limits."""


class UncertaintyReport(ReportPart):
    """How unsure the model was. These figures need no labels."""

    disagreement: float | None
    """The mean share of an ensemble's members that are outside its most common answer."""
    entropy: float | None
    """The mean entropy of the predicted distribution, in nats."""
    normalized_entropy: float | None
    """The mean of entropy divided by ln(classes), from 0 to 1."""
    confidence_variance: float | None
    """The mean variance of the members' top probabilities."""
    mutual_information: float | None
    """The mean of the ensemble's entropy minus its members' mean entropy, in nats."""
    uncertain_rate: float | None
    """The share of ensemble requests with disagreement over 0.2 or variance over 0.05."""
    diagnoses: DiagnosesReport | None
    """Ensemble requests by the routing limits that they exceeded."""


class CalibrationReport(ReportPart):
    """How well confidence matched accuracy, over the labelled requests."""

    truthful_confidence: float | None
    """The truthful calibration error, with the configured binning. Read it beside `noise_floor`."""
    noise_floor: float | None
    """What that error would average if every confidence were true."""
    ece: float | None
    """The expected calibration error."""
    brier: float | None
    """The mean squared difference between confidence and outcome."""
    truthful_confidence_fixed: float | None
    """The truthful error with bins of equal width."""
    truthful_confidence_quantile: float | None
    """The truthful error with bins of about equal count."""
    truthful_classwise: float | None
    """The truthful error of each class's probability, averaged over up to 100 classes."""
    truthful_multiclass: float | None
    """The truthful error of the whole distribution, for up to 20 classes."""
    overconfidence: float | None
    """Mean confidence minus accuracy. Below 0, the model is underconfident."""


class ReasonsReport(ReportPart):
    """Requests by why they were escalated. One request may have several reasons."""

    low_confidence: int
    """The confidence was below the routing threshold."""
    disagreement: int
    """The members' disagreement was over its limit."""
    entropy: int
    """The entropy was over its limit."""
    abstained: int
    """The model itself declined to answer."""
    no_confidence: int
    """No confidence could be read from the model's reply."""
    over_budget: int
    """The request was held back, but the review queue had no place for it."""
    audit: int
    """The request was in the random sample for audit."""
    hold: int
    """The request was in a slice that someone had put on hold."""


class ActionsReport(ReportPart):
    """Escalations by what they asked for."""

    review: int
    """The answer was held back for a person to review."""
    abstain: int
    """The answer was held back with no review."""
    audit: int
    """The answer was given, and a person is to check it afterwards."""


class DecisionsReport(ReportPart):
    """What routing did, and what that earned. λ is the cost of a wrong answer."""

    escalated: int
    """The number of requests whose answer was held back."""
    escalation_rate: float | None
    """The share of requests whose answer was held back."""
    reasons: ReasonsReport
    """Escalations by reason."""
    actions: ActionsReport
    """Escalations by action."""
    utility: float | None
    """The mean earned by a labelled request: +1 if right, −λ if wrong, and 0 if held back."""
    utility_always_answer: float | None
    """The utility had nothing been held back. It is null after a wrong answer at infinite λ."""
    normalized_utility: float | None
    """The mean of utility divided by 1 + λ."""
    policy_consistency: float | None
    """The share of the model's own decisions that were the best for its stated confidence."""
    normalized_regret: float | None
    """The mean expected utility that the model's own decisions lost, divided by 1 + λ."""
    auarc: float | None
    """The area under accuracy against the share rejected, least confident first."""


class PenaltyReport(ReportPart):
    """What routing would have done had every request had the same λ."""

    penalty: float
    """λ, the cost of a wrong answer when a right one earns 1."""
    escalated_stated: float | None
    """The share held back when routing on the stated confidence."""
    escalated_calibrated: float | None
    """The share held back when routing on the recalibrated confidence."""
    utility_always_answer: float | None
    """The mean utility with nothing held back."""
    utility_stated: float | None
    """The mean utility when routing on the stated confidence."""
    utility_calibrated: float | None
    """The mean utility when routing on the recalibrated confidence."""
    labelled_stated: int
    """The number of labelled requests that are answered when routing on the stated confidence."""
    labelled_calibrated: int
    """The same when routing on the recalibrated confidence."""
    error_stated: float | None
    """The share of answered requests that is wrong when routing on the stated confidence."""
    error_calibrated: float | None
    """The same when routing on the recalibrated confidence."""


class BinReport(ReportPart):
    """One bin of a reliability diagram. Empty bins are left out."""

    lower: float
    """The lower edge. Only the bin that starts at 0 includes it."""
    upper: float
    """The upper edge, which the bin includes."""
    count: int
    """The number of labelled requests in the bin."""
    stated: float
    """Their mean confidence or, under `positives`, their mean probability of class 1."""
    observed: float
    """The share that were right or, under `positives`, the share that were of class 1."""


class PositivesReport(ReportPart):
    """How often class 1 of a binary task came up, against how often the model expected it."""

    labelled: int
    """The number of requests whose true class is known."""
    expected: float
    """The sum of their probabilities of class 1."""
    observed: int
    """How many of them were of class 1."""
    reliability: list[BinReport]
    """The same comparison, by bin of probability."""


class ClassReport(ReportPart):
    """The labelled requests for which the model predicted one class."""

    name: str
    """The class's name, or else its position from 0."""
    labelled: int
    """The number of those requests."""
    mean_confidence: float
    """Their mean confidence."""
    accuracy: float
    """The share of them that were right."""


class MemberReport(ReportPart):
    """One member of an ensemble."""

    name: str
    """The member's name, or else its position from 0."""
    requests: int
    """The number of requests that it was asked."""
    missing_rate: float
    """The share of those that it failed to answer."""
    dissent_rate: float | None
    """The share of its answers that differed from the ensemble's."""
    mean_score: float | None
    """Its mean top probability or, in a binary task, its mean probability of class 1."""
    score_deviation: float | None
    """The standard deviation of that score. At 0, the member is stuck."""


class ReviewsReport(ReportPart):
    """Escalated requests that a person has reviewed."""

    reviewed: int
    """The number that have a label from a review."""
    wrong_rate: float
    """The share of those whose answer was wrong."""
    mean_seconds: float
    """The mean time from the prediction to the review's label."""


class OtherLabelsReport(ReportPart):
    """Labels that are not a fair sample, and so stay out of accuracy and calibration."""

    labelled: int
    """The number of requests with such a label."""
    accuracy: float
    """The share of them that were right."""


ReviewReason = Literal[
    "low_confidence", "disagreement", "entropy", "abstained", "no_confidence", "over_budget",
    "audit", "hold", "any",
]  # fmt: skip


class FiguresReport(ReportPart):
    """The figures of a model, a segment or a version, over the report's window."""

    predictions: int
    """The number of predictions."""
    labelled: int
    """The number of predictions with a trusted or audited label."""
    label_coverage: float | None
    """The share of predictions that have such a label, of those old enough to be mature."""
    accuracy: float | None
    """The share of labelled answers that were right."""
    mean_confidence: float | None
    """The mean stated confidence, over labelled and unlabelled predictions."""
    folded: int
    """The number of predictions whose segment or version was past a cap in `limits`."""
    unusable_labels: int
    """The number of labels that found their prediction but could not grade it."""
    answered: AnsweredReport
    """How much was answered automatically, and how much of that was wrong."""
    uncertainty: UncertaintyReport
    """Entropy, and disagreement within an ensemble."""
    calibration: CalibrationReport
    """The calibration errors."""
    decisions: DecisionsReport
    """Escalations and utility."""
    penalties: list[PenaltyReport]
    """What routing would have done at each of several costs of a wrong answer."""
    reliability: list[BinReport]
    """Accuracy by bin of confidence."""
    positives: PositivesReport | None
    """For a binary task, the calibration of the probability of class 1."""
    classes: list[ClassReport]
    """Accuracy by predicted class."""
    members: list[MemberReport]
    """The members of an ensemble."""
    reviews: dict[ReviewReason, ReviewsReport]
    """Reviews by the reason for the escalation, and under `any` for all that were held back."""
    other_labels: dict[Literal["feedback", "outcome", "review"], OtherLabelsReport]
    """Labels that are not trusted, by their source."""
