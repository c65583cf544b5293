"""What an ensemble answers, and how much its members differ."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from monitor.stats.grid import SLACK, Bools, Floats, Ints

#: An answer with no more confidence than this is unsure, even if every member gives it.
UNSURE = 0.5

#: Indexed by (disagreement is high) + 2 × (entropy is high).
DIAGNOSES = ("agreed", "split", "diffuse", "ambiguous")

#: Probabilities this close are tied; the order of a floating-point sum must not pick the answer.
_TIE = 1e-12


@dataclass(frozen=True)
class Signals:
    """An ensemble's answer to each request, and measures of how uncertain it is.

    Each array has a row for each request. `member_answers` and `member_confidences` have a column
    for each member. A signal that doesn't apply is NaN.
    """

    mean: Floats
    answer: Ints
    confidence: Floats
    disagreement: Floats
    entropy: Floats
    confidence_variance: Floats
    mutual_information: Floats
    member_answers: Ints
    member_confidences: Floats


def entropy(p: Floats) -> Floats:
    """H(p) along the last axis, in nats."""
    positive = np.maximum(p, 1e-300)
    h: Floats = 0.0 - np.einsum("...k,...k->...", p, np.log(positive, out=positive))
    return h


def ensemble_signals(
    members: ArrayLike, present: Bools | None = None, threshold: Floats | None = None
) -> Signals:
    """Score distributions shaped (requests, members, classes).

    `present` is false for members that failed to answer. In a binary task, `threshold` gives for
    each request the probability of class 1 from which that class is the answer (NaN: the top one).

    >>> s = ensemble_signals([[[0.9, 0.1], [0.7, 0.3], [0.2, 0.8]]])
    >>> s.answer.tolist(), s.confidence.round(2).tolist(), s.disagreement.round(2).tolist()
    ([0], [0.6], [0.33])
    """
    p = np.asarray(members, dtype=np.float64)
    if p.ndim != 3:
        raise ValueError(f"members must be shaped (requests, members, classes), not {p.shape}")
    present = np.ones(p.shape[:2], dtype=bool) if present is None else present
    weight = present / present.sum(axis=1, keepdims=True)

    def over_members(values: Floats) -> Floats:
        average: Floats = np.einsum("nm,nm->n", weight, values)
        return average

    mean = np.matmul(weight[:, None, :], p)[:, 0]
    answer = (mean >= mean.max(axis=1, keepdims=True) - _TIE).argmax(axis=1)
    votes = p.argmax(axis=2)
    tops = p[np.arange(len(p))[:, None], np.arange(p.shape[1]), votes]
    if threshold is not None and p.shape[2] == 2:
        given, cut = ~np.isnan(threshold), threshold - SLACK
        answer = np.where(given, mean[:, 1] >= cut, answer)
        votes = np.where(given[:, None], p[..., 1] >= cut[:, None], votes)
    h = entropy(mean)
    return Signals(
        mean=mean,
        answer=answer,
        confidence=np.minimum(mean[np.arange(len(p)), answer], 1.0),
        disagreement=_disagreement(_count(votes, present, p.shape[2])),
        entropy=h,
        confidence_variance=over_members((tops - over_members(tops)[:, None]) ** 2),
        mutual_information=np.maximum(h - over_members(entropy(p)), 0.0),
        member_answers=votes,
        member_confidences=tops,
    )


def vote_signals(votes: ArrayLike, classes: int = 0) -> Signals:
    """Score hard votes shaped (requests, members): class numbers, or −1 for no vote.

    A tie goes to the class voted for first. `mean` has at least `classes` columns.

    >>> s = vote_signals([[2, 0, 0, 2, -1]])
    >>> s.answer.tolist(), s.confidence.tolist(), s.disagreement.tolist()
    ([2], [0.5], [0.5])
    """
    cast = np.asarray(votes, dtype=np.intp)
    if cast.ndim != 2:
        raise ValueError(f"votes must be shaped (requests, members), not {cast.shape}")
    present, rows = cast >= 0, np.arange(len(cast))
    counts = _count(np.maximum(cast, 0), present, max(int(cast.max(initial=0)) + 1, classes))
    shares = counts / counts.sum(axis=1, keepdims=True)
    support = np.where(present, counts[rows[:, None], np.maximum(cast, 0)], 0)
    answer = cast[rows, support.argmax(axis=1)]
    unknown = np.full(len(cast), np.nan)
    return Signals(
        mean=shares,
        answer=answer,
        confidence=shares[rows, answer],
        disagreement=_disagreement(counts),
        entropy=entropy(shares),
        confidence_variance=unknown,
        mutual_information=unknown,
        member_answers=cast,
        member_confidences=np.full(cast.shape, np.nan),
    )


def is_uncertain(disagreement: Floats, confidence_variance: Floats) -> Bools:
    return (disagreement > 0.2) | (confidence_variance > 0.05)


def diagnose(high_disagreement: Bools, high_entropy: Bools) -> Ints:
    """Classify each request's uncertainty, as an index into `DIAGNOSES`."""
    return high_disagreement + 2 * high_entropy.astype(np.intp)


def _count(votes: Ints, present: Bools, classes: int) -> Floats:
    slots = votes + classes * np.arange(len(votes))[:, None]
    counts = np.bincount(slots.ravel(), present.ravel(), len(votes) * classes)
    return counts.astype(np.float64, copy=False).reshape(len(votes), classes)


def _disagreement(counts: Floats) -> Floats:
    # Written as 1 − agreement, three dissenters in ten would round to just over a limit of 0.3.
    members = counts.sum(axis=1)
    share: Floats = (members - counts.max(axis=1)) / members
    return share
