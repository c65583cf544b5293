"""Decides which requests a person should see, before any budget is applied."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from operator import attrgetter

import numpy as np

from monitor.config.routing import RoutingSettings
from monitor.routing.holds import on_hold
from monitor.routing.policy import PENALTIES, Policy
from monitor.routing.reasons import Reason, as_bits
from monitor.scoring.naming import gave
from monitor.scoring.scores import Scores
from monitor.stats import risk
from monitor.stats.ensemble import diagnose
from monitor.stats.grid import SLACK, Bools, Floats, Ints

#: A larger λ is taken as infinite: one such loss would swamp the precision of a sum for ever.
MAX_PENALTY = 1e9

_WHATEVER_THE_PENALTY = int(
    Reason.DISAGREEMENT | Reason.ENTROPY | Reason.ABSTAINED | Reason.NO_CONFIDENCE
)

#: The settings that `route` takes as a column of numbers.
_NUMBERS = (
    "penalty", "penalty_holds", "margin", "max_disagreement", "max_entropy",
    "max_normalized_entropy", "audit_rate", "shadow",
)  # fmt: skip
_numbers_of = attrgetter(*_NUMBERS)


@dataclass(frozen=True)
class Levels:
    """At how many of `PENALTIES` each request would be answered.

    They are worked out when first read, since a client never needs them.
    """

    scores: Scores
    policy: Policy
    rules: list[RoutingSettings]
    reasons: Ints

    @cached_property
    def stated(self) -> Ints:
        margins = np.array([rule.margin for rule in self.rules])
        return self._passed(risk.threshold(PENALTIES) + margins[:, None])

    @cached_property
    def calibrated(self) -> Ints:
        curves = map(self.policy.curve, self.scores.streams)
        margins = (rule.margin for rule in self.rules)
        thresholds = np.array(list(map(self.policy.thresholds, curves, margins)))
        return self._passed(thresholds.reshape(-1, len(PENALTIES)))

    def _passed(self, thresholds: Floats) -> Ints:
        own = (thresholds - SLACK).T.take(self.scores.stream, axis=1)
        passed = (self.scores.confidence >= own).sum(axis=0)
        return np.where(self.reasons & _WHATEVER_THE_PENALTY, 0, passed)


@dataclass(frozen=True)
class Routes:
    """The routing of a batch. All but `rules` have a row for each request."""

    #: The settings for each of the batch's streams.
    rules: list[RoutingSettings]
    shadow: Bools
    #: `Reason` bits. A request with none is answered.
    reasons: Ints
    penalty: Floats
    threshold: Floats
    #: The least stated confidence that keeps a promised error rate, or NaN where none is promised.
    promised: Floats
    #: The recalibrated confidence, or NaN where routing is on the stated one.
    calibrated: Floats
    #: A missing confidence counts as 0 here, and so does that of a request on hold.
    expected_loss: Floats
    #: An index in `DIAGNOSES`, or −1 for a prediction that is not an ensemble's.
    diagnosis: Ints
    levels: Levels


def route(scores: Scores, policy: Policy, copies: Bools | None = None) -> Routes:
    """Decide from the predictions alone. An outcome that came with one is never looked at.

    `copies` are the rows that came inside labels.
    """
    rules = [policy.routing(stream) for stream in scores.streams]
    table = np.array(list(map(_numbers_of, rules)), dtype=np.float64).reshape(-1, len(_NUMBERS))
    setting = dict(zip(_NUMBERS, table.T.take(scores.stream, axis=1), strict=True))

    stated, signals = scores.confidence, scores.signals
    no_confidence = np.isnan(stated)
    penalty, specific = _penalties(scores, rules, setting["penalty"])
    margin = setting["margin"]
    calibrated = np.full(scores.size, np.nan)
    for index, rule in enumerate(rules):
        if rule.confidence == "calibrated":
            rows = (scores.stream == index) & ~no_confidence
            curve = policy.curve(scores.streams[index])
            calibrated[rows] = curve.cautious(stated[rows], penalty[rows])
    confidence = np.where(np.isnan(calibrated), stated, calibrated)

    split = signals["disagreement"] > setting["max_disagreement"]
    diffuse = (signals["entropy"] > setting["max_entropy"]) | (
        signals["normalized_entropy"] > setting["max_normalized_entropy"]
    )
    # A promise replaces the default λ. Any other λ can only hold back more.
    by_penalty = specific | (setting["penalty_holds"] > 0)
    promised = np.array(list(map(policy.promised_threshold, scores.streams)))[scores.stream]
    low = ~risk.should_answer(confidence, penalty, margin) & by_penalty & ~no_confidence
    low |= stated < promised - SLACK
    threshold = np.where(by_penalty, risk.threshold(penalty) + margin, 0)
    held = on_hold(scores, policy.holds, copies)
    reasons = as_bits(
        {
            Reason.LOW_CONFIDENCE: low,
            Reason.DISAGREEMENT: split,
            Reason.ENTROPY: diffuse,
            Reason.ABSTAINED: scores.abstained,
            Reason.NO_CONFIDENCE: no_confidence & ~scores.abstained,
            Reason.AUDIT: _audited(scores.ids, setting["audit_rate"]),
            Reason.HOLD: held,
        }
    )
    return Routes(
        rules=rules,
        shadow=setting["shadow"] > 0,
        reasons=reasons,
        penalty=penalty,
        threshold=np.fmax(threshold, np.minimum(promised, 1)),
        promised=promised,
        calibrated=calibrated,
        expected_loss=risk.expected_loss(np.where(held | no_confidence, 0, confidence), penalty),
        diagnosis=np.where(np.isnan(signals["disagreement"]), -1, diagnose(split, diffuse)),
        levels=Levels(scores, policy, rules, reasons),
    )


def _penalties(
    scores: Scores, rules: list[RoutingSettings], default: Floats
) -> tuple[Floats, Bools]:
    """Each request's λ, and whether that is its own or its answer's rather than the `default`."""
    penalty = np.full(scores.size, np.nan)
    for index, rule in enumerate(rules):
        for answer, cost in rule.answer_penalties.items():
            penalty[gave(scores, np.flatnonzero(scores.stream == index), answer)] = cost
    if "penalty" in scores.fields:
        rows, own = scores.fields.given("penalty")
        penalty[rows] = own
    specific = ~np.isnan(penalty)
    penalty = np.where(specific, penalty, default)
    return np.where(penalty > MAX_PENALTY, np.inf, penalty), specific


def _audited(ids: list[str], rate: Floats) -> Bools:
    """Pick by a hash of the id, so that every worker, model and resend picks alike."""
    if not rate.any():
        return np.zeros(len(ids), dtype=bool)
    digests = b"".join([blake2b(id.encode(), digest_size=4).digest() for id in ids])
    return np.frombuffer(digests, dtype="<u4") < rate * 2**32
