"""Every metric that comes from a snapshot. docs/reference/metrics.md is generated from this."""

from typing import Any

from monitor.drift.status import Alert, BaselineStatus, CheckStatus
from monitor.evaluation.figures import Answered, Figures, Member, PenaltyRow, Reviews
from monitor.evaluation.snapshot import QueueView, ScopeView, ShownHold, Snapshot
from monitor.events import time_of
from monitor.outputs.prometheus import subjects
from monitor.outputs.prometheus.families import Group, Metric, ModelGroup
from monitor.outputs.prometheus.subjects import ConfidenceBin, Expectation
from monitor.routing.promises import Promise

_SCOPE = ("model", "segment", "version")

# fmt: off
ANSWERED = ModelGroup[Answered](
    "Automatic answers",
    "The error rate and its interval are left out while fewer than `calibration.min_labels` of a "
    "window's answered requests have a label.",
    (*_SCOPE, "window"), subjects.answered, [
    Metric("monitor_answered_ratio", "Share of requests that were answered automatically.",
           lambda a: a.coverage),
    Metric("monitor_answered_labelled", "Answered requests with a trusted or audited label.",
           lambda a: a.labelled),
    Metric("monitor_answered_error_ratio", "Share of those that were wrong.",
           lambda a: a.error),
    Metric("monitor_answered_error_low_ratio", "Lower end of that share's 95% interval.",
           lambda a: a.error_interval and a.error_interval[0]),
    Metric("monitor_answered_error_high_ratio", "Upper end of that interval.",
           lambda a: a.error_interval and a.error_interval[1]),
])

TRAFFIC = ModelGroup[Figures](
    "Traffic and uncertainty", "These need no labels.", (*_SCOPE, "window"), subjects.windows, [
    Metric("monitor_predictions", "Predictions made in the window.",
           lambda f: f.predictions),
    Metric("monitor_labelled", "Predictions with a trusted or audited label.",
           lambda f: f.labelled),
    Metric("monitor_label_coverage_ratio", "Share of predictions that have such a label.",
           lambda f: f.label_coverage),
    Metric("monitor_mean_confidence", "Mean stated confidence.",
           lambda f: f.mean_confidence),
    Metric("monitor_disagreement", "Mean share of members outside the most common answer.",
           lambda f: f.uncertainty.disagreement),
    Metric("monitor_entropy_nats", "Mean entropy of the members' mean distribution.",
           lambda f: f.uncertainty.entropy),
    Metric("monitor_normalized_entropy", "Mean of entropy divided by ln(classes).",
           lambda f: f.uncertainty.normalized_entropy),
    Metric("monitor_confidence_variance", "Mean variance of the members' top probabilities.",
           lambda f: f.uncertainty.confidence_variance),
    Metric("monitor_mutual_information_nats", "Mean of entropy less the members' own entropy.",
           lambda f: f.uncertainty.mutual_information),
    Metric("monitor_uncertain_ratio", "Share with disagreement over 0.2 or variance over 0.05.",
           lambda f: f.uncertainty.uncertain_rate),
    Metric("monitor_diagnosis_ratio", "Share that is agreed, split, diffuse or ambiguous.",
           lambda f: f.uncertainty.diagnoses, "diagnosis"),
    Metric("monitor_escalated", "Requests whose answer was held back.",
           lambda f: f.decisions.escalated),
    Metric("monitor_escalation_ratio", "Share of requests whose answer was held back.",
           lambda f: f.decisions.escalation_rate),
    Metric("monitor_escalation_reasons", "Requests with each reason. One may have several.",
           lambda f: f.decisions.reasons, "reason"),
    Metric("monitor_escalation_actions", "Escalations by action: review, abstain or audit.",
           lambda f: f.decisions.actions, "action"),
    Metric("monitor_policy_consistency_ratio",
           "Share of the model's own decisions that are the best for its stated confidence.",
           lambda f: f.decisions.policy_consistency),
    Metric("monitor_normalized_regret", "Mean regret of the model's own decisions, over 1 + λ.",
           lambda f: f.decisions.normalized_regret),
])

LABELLED = ModelGroup[Figures](
    "Accuracy, calibration and risk",
    "Left out while a window has fewer than `calibration.min_labels` labels.",
    (*_SCOPE, "window"), subjects.labelled_windows, [
    Metric("monitor_accuracy", "Share of labelled answers that were right.",
           lambda f: f.accuracy),
    Metric("monitor_overconfidence", "Mean confidence less accuracy, over labelled requests.",
           lambda f: f.calibration.overconfidence),
    Metric("monitor_truthful_confidence_error",
           "Truthful calibration error of the confidence, at the configured binning.",
           lambda f: f.calibration.truthful_confidence),
    Metric("monitor_noise_floor", "What that error averages when every confidence is true.",
           lambda f: f.calibration.noise_floor),
    Metric("monitor_truthful_confidence_error_by_binning",
           "The same error with fixed bins and with quantile bins.",
           lambda f: {"fixed": f.calibration.truthful_confidence_fixed,
                      "quantile": f.calibration.truthful_confidence_quantile}, "binning"),
    Metric("monitor_truthful_classwise_error", "Truthful error of each class's probability.",
           lambda f: f.calibration.truthful_classwise),
    Metric("monitor_truthful_multiclass_error", "Truthful error of the whole distribution.",
           lambda f: f.calibration.truthful_multiclass),
    Metric("monitor_ece", "Expected calibration error.",
           lambda f: f.calibration.ece),
    Metric("monitor_brier_score", "Mean squared difference of confidence and outcome.",
           lambda f: f.calibration.brier),
    Metric("monitor_utility", "Mean of +1 if right, -λ if wrong and 0 if held back.",
           lambda f: f.decisions.utility),
    Metric("monitor_utility_always_answer", "Mean utility had nothing been held back.",
           lambda f: f.decisions.utility_always_answer),
    Metric("monitor_normalized_utility", "Mean of utility divided by 1 + λ.",
           lambda f: f.decisions.normalized_utility),
    Metric("monitor_auarc", "Area under accuracy against the share rejected.",
           lambda f: f.decisions.auarc),
    Metric("monitor_positives_observed", "In a binary task, labelled requests of class 1.",
           lambda f: f.positives.observed if f.positives else None),
    Metric("monitor_positives_expected", "Sum of those requests' probabilities of class 1.",
           lambda f: f.positives.expected if f.positives else None),
])

EXPECTATIONS = ModelGroup[Expectation](
    "Against the baseline",
    "Present once the calibration baseline is complete. Truthful drift also needs "
    "`calibration.min_labels` labels.",
    (*_SCOPE, "window"), subjects.expectations, [
    Metric("monitor_expected_accuracy",
           "Accuracy that the baseline curve expects of all the window's predictions.",
           lambda e: e.accuracy),
    Metric("monitor_truthful_drift", "Squared distance of outcomes from the baseline curve.",
           lambda e: e.drift.value if e.drift else None),
    Metric("monitor_truthful_drift_floor", "What that distance averages when nothing changed.",
           lambda e: e.drift.floor if e.drift else None),
    Metric("monitor_usual_accuracy_low",
           "About the lowest accuracy in the window that raises no alert. Whole models only.",
           lambda e: e.usual[0] if e.usual else None),
    Metric("monitor_usual_accuracy_high", "About the highest.",
           lambda e: e.usual[1] if e.usual else None),
])

CHECKS = Group[CheckStatus](
    "Drift tests",
    "Each version is tested apart, as a whole and in each segment, so these have no `version` "
    "label only where the events have none. The kind `error_rate` is there once a limit is set.",
    (*_SCOPE, "kind"), subjects.checks, [
    Metric("monitor_drift_firing", "1 while the drift alert fires, whatever its severity.",
           lambda c: c.state == "firing"),
    Metric("monitor_drift_evidence", "Evidence of drift: 0 is none, and 1 fires.",
           lambda c: c.evidence),
])

ALERTS = Group[Alert](
    "Drift alerts", "Present only while an alert fires.",
    (*_SCOPE, "kind", "severity", "direction"), subjects.alerts, [
    Metric("monitor_drift_size", "How far the observed share was from the expected, on firing.",
           lambda a: a["size"]),
    Metric("monitor_drift_current_size", "The same over the latest requests.",
           lambda a: a.get("current_size", a["size"])),
    Metric("monitor_drift_expected", "The expected share. For `error_rate`, it is the limit.",
           lambda a: a["expected"]),
    Metric("monitor_drift_began_timestamp_seconds", "When the drift is estimated to have begun.",
           lambda a: time_of(a["began"])),
    Metric("monitor_drift_acknowledged", "1 once someone has run `monitor ack` on the alert.",
           lambda a: bool(a.get("acknowledged"))),
])

BASELINES = Group[BaselineStatus](
    "Baselines", "A model's versions share them.",
    ("model", "segment", "kind"), subjects.baselines, [
    Metric("monitor_baseline_progress_ratio", "Under 1, it is still learning and cannot alert.",
           lambda b: b.progress),
    Metric("monitor_baseline_stalled", "1 if it is two weeks overdue, and still learning.",
           lambda b: b.stalled),
    Metric("monitor_baseline_relearnt", "1 if it was learnt again because Redis had lost it.",
           lambda b: b.relearnt),
])

SCOPES = ModelGroup[ScopeView](
    "Activity", "A scope that is idle for `limits.retire_after` loses all its series.",
    _SCOPE, subjects.scopes, [
    Metric("monitor_last_seen_timestamp_seconds", "When a prediction last came, to the minute.",
           lambda s: s.seen.last),
])

MODELS = ModelGroup[Figures](
    "Overflow and other labels", "", ("model", "window"), subjects.model_windows, [
    Metric("monitor_overflow_predictions", "Predictions whose segment or version was past a cap.",
           lambda f: f.folded),
    Metric("monitor_unusable_labels", "Labels that joined but could not score their prediction.",
           lambda f: f.unusable_labels),
    Metric("monitor_untrusted_labels", "Labels kept out of accuracy and calibration.",
           lambda f: {s: o.labelled for s, o in f.other_labels.items()}, "source"),
    Metric("monitor_untrusted_accuracy", "Share right among those, which are no fair sample.",
           lambda f: {s: o.accuracy for s, o in f.other_labels.items()}, "source"),
])

MISREAD = Group[float](
    "Misread input",
    "Present only while input is [misread](../runbook.md#monitorinputmisread). `absent_field`, "
    "`unjoined_labels` and `unset_labels` have no `model` label, since they bear on every model.",
    ("model", "kind"), subjects.misread, [
    Metric("monitor_misread_ratio", "Share of the latest events that show this kind of fault.",
           lambda share: share),
])

MEMBERS = ModelGroup[Member](
    "Ensemble members", "A member without a name goes by its position, from 0.",
    ("model", "window", "member"), subjects.members, [
    Metric("monitor_member_requests", "Requests that the member was asked.",
           lambda m: m.requests),
    Metric("monitor_member_missing_ratio", "Share of those that it failed to answer.",
           lambda m: m.missing_rate),
    Metric("monitor_member_dissent_ratio", "Share of its answers that differ from the ensemble's.",
           lambda m: m.dissent_rate),
    Metric("monitor_member_score_mean", "Its mean top probability; of class 1 in a binary task.",
           lambda m: m.mean_score),
    Metric("monitor_member_score_deviation", "Standard deviation of that score. 0 is stuck.",
           lambda m: m.score_deviation),
])

REVIEWS = ModelGroup[Reviews](
    "Reviews", 'By the reason for the escalation; `reason="any"` has all that were held back.',
    ("model", "window", "reason"), subjects.reviews, [
    Metric("monitor_reviewed", "Escalated requests that have a review label.",
           lambda r: r.reviewed),
    Metric("monitor_reviewed_wrong_ratio", "Share of those whose answer was wrong.",
           lambda r: r.wrong_rate),
    Metric("monitor_review_delay_seconds", "Mean time from prediction to review label.",
           lambda r: r.mean_seconds),
])

QUEUES = Group[QueueView](
    "Review queues", "For queues that have a budget.", ("queue",), subjects.queues, [
    Metric("monitor_queue_budget", "Places in each clock hour.",
           lambda q: q.budget),
    Metric("monitor_queue_used", "Places taken in this clock hour, by action: review or audit.",
           lambda q: {"review": q.reviews, "audit": q.audits}, "action"),
])

HOLDS = Group[list[ShownHold]](
    "Holds", "Present only while a model has a [hold](../respond.md).",
    ("model",), subjects.holds, [
    Metric("monitor_holds", "Holds in force.",
           len),
    Metric("monitor_hold_end_timestamp_seconds", "When the first of them ends.",
           lambda holds: min(hold.until for hold in holds)),
])

PROMISES = Group[Promise](
    "Promised error rates",
    "Present where `routing.max_error` is set. Each version has a [promise](../error-rate.md), "
    "which its segments share unless they have settings of their own.",
    _SCOPE, subjects.promises, [
    Metric("monitor_promise_max_error_ratio", "Share of answered requests that may be wrong.",
           lambda p: p.goal.max_error),
    Metric("monitor_promise_holding", "1 while no threshold is safe, so everything is held back.",
           lambda p: p.holding),
    Metric("monitor_promise_coverage_ratio", "Share of requests that reach their threshold.",
           lambda p: p.found.coverage),
    Metric("monitor_promise_error_bound_ratio", "Upper bound on the share of those that is wrong.",
           lambda p: p.found.error_bound),
    Metric("monitor_promise_labels", "Fair labels that the promise rests on.",
           lambda p: p.found.labels),
    Metric("monitor_promise_labels_needed",
           "About how many more it needs before it answers. Absent if no number would do.",
           lambda p: p.found.labels_needed),
])

THRESHOLDS = Group[float](
    "Promised thresholds", "One for each stream under a promise.",
    _SCOPE, subjects.promised_thresholds, [
    Metric("monitor_promise_threshold", "Lowest stated confidence that is answered, or +Inf.",
           lambda least: least),
])

BINS = ModelGroup[ConfidenceBin](
    "Reliability diagram",
    f"For the `{subjects.DETAIL_WINDOW}` window only. `bin` is the upper edge of one of "
    "`calibration.bins` fixed bins. Empty bins are left out.",
    ("model", "window", "bin"), subjects.confidence_bins, [
    Metric("monitor_bin_predictions", "Predictions with a confidence in the bin.",
           lambda b: b.predictions),
    Metric("monitor_bin_labelled", "Labelled requests in the bin.",
           lambda b: b.labelled.count if b.labelled else None),
    Metric("monitor_bin_confidence", "Their mean confidence.",
           lambda b: b.labelled.stated if b.labelled else None),
    Metric("monitor_bin_accuracy", "Their accuracy.",
           lambda b: b.labelled.observed if b.labelled else None),
    Metric("monitor_bin_baseline_accuracy", "The accuracy that the baseline curve expects of them.",
           lambda b: b.baseline),
])

PENALTIES = ModelGroup[PenaltyRow](
    "Choosing λ",
    f"For the `{subjects.DETAIL_WINDOW}` window only: what routing would have done had λ been "
    "`penalty` for every request.",
    ("model", "window", "penalty"), subjects.penalties, [
    Metric("monitor_penalty_escalation_ratio", "Share held back, by rule: stated or calibrated.",
           lambda p: {"stated": p.escalated_stated, "calibrated": p.escalated_calibrated},
           "rule"),
    Metric("monitor_penalty_error_ratio", "Share of the rest that is wrong, by the same rules.",
           lambda p: {"stated": p.error_stated, "calibrated": p.error_calibrated}, "rule"),
    Metric("monitor_penalty_utility", "Mean utility, by rule: always, stated or calibrated.",
           lambda p: {"always": p.utility_always_answer, "stated": p.utility_stated,
                      "calibrated": p.utility_calibrated}, "rule"),
])

DEPLOYMENT = Group[Snapshot](
    "The deployment", "", (), subjects.deployment, [
    Metric("monitor_events_total",
           "Events counted by all workers: predictions, labels, duplicates, conflicts, rejected.",
           lambda s: s.events, "kind"),
    Metric("monitor_labels_waiting", "Labels whose prediction may still come.",
           lambda s: s.labels_waiting),
    Metric("monitor_labels_never_joined", "Labels that found no prediction within join.horizon.",
           lambda s: s.labels_never_joined),
    Metric("monitor_labels_lost",
           "Labels of the last 24 hours that found no prediction, and were processed so late that "
           "its record may have expired meanwhile.",
           lambda s: s.labels_lost_in_a_day),
    Metric("monitor_dropped_tags_total",
           "Predictions that were counted without their `tags`, which were misshapen or too many.",
           lambda s: s.dropped_tags),
    Metric("monitor_complete_since_timestamp_seconds",
           "After a rebuild, the time from which the figures are whole. 0 is none missing.",
           lambda s: s.rebuilt.complete_since if s.rebuilt else 0),
])
# fmt: on

GROUPS: tuple[Group[Any], ...] = (
    ANSWERED,
    TRAFFIC,
    LABELLED,
    EXPECTATIONS,
    CHECKS,
    ALERTS,
    BASELINES,
    MISREAD,
    REVIEWS,
    QUEUES,
    HOLDS,
    PROMISES,
    THRESHOLDS,
    PENALTIES,
    MEMBERS,
    BINS,
    MODELS,
    SCOPES,
    DEPLOYMENT,
)
