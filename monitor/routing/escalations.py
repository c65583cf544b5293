"""The event that a reviewer gets."""

import math
from collections.abc import Iterator
from functools import cache
from hashlib import blake2b
from typing import Any

import numpy as np

from monitor.events import iso
from monitor.routing.choices import choices
from monitor.routing.reasons import ACTIONS, action, reason_codes
from monitor.routing.route import Routes
from monitor.scoring.scores import Scores
from monitor.stats.ensemble import DIAGNOSES, UNSURE
from monitor.stats.grid import SLACK, Ints
from monitor.streams import Stream

Escalation = dict[str, Any]

#: In the order in which they are said.
_SENTENCES = {
    "hold": "requests like it have been put on hold",
    "low_confidence": "{basis} {decided_on:.4g} is too low for the threshold of {threshold:.4g}",
    "disagreement": "{disagreement:.0%} of the members disagree",
    "entropy": "the prediction is spread out ({entropy:.2f} nats)",
    "abstained": "the model abstained",
    "no_confidence": "no confidence could be read from the reply",
    "over_budget": "the review budget has no place for it",
    "audit": "it was picked at random for audit",
}
#: In place of the sentence on a low confidence, where a promised error rate is what it fails.
_BELOW_PROMISE = "confidence {confidence:.6g} is below the {promised:.6g} that the promise needs"
_NONE_SAFE = "no threshold is known that keeps the promised error rate"
#: Added where the diagnosis alone would read as if all were well.
_AGREED_UNSURE = " The members agree, but they are unsure: their answer gets only {confidence:.0%}."


def event_id(id: str, stream: Stream) -> str:
    """The same for every copy of one prediction."""
    version = stream.version or ""
    unambiguous = f"{len(stream.model)}:{stream.model}{len(version)}:{version}{id}"
    return blake2b(unambiguous.encode(), digest_size=16).hexdigest()


def event_ids(scores: Scores) -> Iterator[str]:
    return map(event_id, scores.ids, map(scores.streams.__getitem__, scores.stream.tolist()))


def escalations(scores: Scores, routes: Routes, reasons: Ints, rows: Ints) -> list[Escalation]:
    if not len(rows):
        return []
    numbers = {
        "confidence": scores.confidence,
        "calibrated_confidence": routes.calibrated,
        "threshold": routes.threshold,
        "penalty": routes.penalty,
        "expected_loss": np.where(np.isnan(scores.confidence), np.nan, routes.expected_loss),
        **scores.signals,
    }
    table = np.column_stack([column[rows] for column in numbers.values()])
    codes = np.column_stack(
        [rows, scores.stream[rows], reasons[rows], action(reasons[rows]), routes.diagnosis[rows]]
    )
    events, contexts = [], scores.fields["context"]
    for (row, index, why, what, diagnosis), time, message, values, offered in zip(
        codes.tolist(),
        scores.time[rows].tolist(),
        messages(scores, routes, reasons, rows),
        table.tolist(),
        choices(scores, rows),
        strict=True,
    ):
        stream, id = scores.streams[index], scores.ids[row]
        figures = {k: v if math.isfinite(v) else None for k, v in zip(numbers, values, strict=True)}
        events.append(
            {
                "event_id": event_id(id, stream),
                "id": id,
                "model": stream.model,
                "version": stream.version,
                "segment": stream.segment,
                "time": iso(time),
                "queue": routes.rules[index].queue,
                "action": ACTIONS[what],
                "reasons": list(reason_codes(why)),
                "message": message,
                "answer": scores.answers[row],
                "choices": offered,
                **figures,
                "diagnosis": DIAGNOSES[diagnosis] if diagnosis >= 0 else None,
                "context": contexts[row],
            }
        )
    return events


def messages(scores: Scores, routes: Routes, reasons: Ints, rows: Ints) -> Iterator[str]:
    """Why each of these rows is escalated, in a sentence or two."""
    columns = (
        reasons,
        scores.confidence,
        routes.calibrated,
        routes.threshold,
        routes.promised,
        scores.signals["disagreement"],
        scores.signals["entropy"],
        routes.diagnosis,
    )
    return map(_message, *(column[rows].tolist() for column in columns))


def _message(
    reasons: int,
    confidence: float,
    calibrated: float,
    threshold: float,
    promised: float,
    disagreement: float,
    entropy: float,
    diagnosis: int,
) -> str:
    low = _SENTENCES["low_confidence"]
    if confidence < promised - SLACK:
        low = _NONE_SAFE if math.isinf(promised) else _BELOW_PROMISE
    template = _template(reasons, low)
    if diagnosis == DIAGNOSES.index("agreed") and confidence <= UNSURE + SLACK:
        template += _AGREED_UNSURE
    on_stated = math.isnan(calibrated)
    text = template.format(
        basis="confidence" if on_stated else "calibrated confidence",
        decided_on=confidence if on_stated else calibrated,
        confidence=confidence,
        threshold=threshold,
        promised=promised,
        disagreement=disagreement,
        entropy=entropy,
    )
    return text[0].upper() + text[1:]


@cache
def _template(reasons: int, low_confidence: str) -> str:
    sentences = _SENTENCES | {"low_confidence": low_confidence}
    return (
        "; ".join(said for code, said in sentences.items() if code in reason_codes(reasons)) + "."
    )
