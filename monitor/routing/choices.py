"""What a reviewer picks from: the likeliest answers, and then the other classes."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NotRequired, TypedDict

import numpy as np

from monitor.events import Answer
from monitor.printed import unwrapped
from monitor.scoring.classes import MAX_CLASSWISE, class_list, spelt_twice
from monitor.scoring.scores import Names, Scores, Vectors
from monitor.scoring.voting import Teller
from monitor.stats.grid import Bools, Ints

#: This many answers are ranked. The other classes follow if there are at most `MAX_CLASSWISE`.
MAX_RANKED = 10
#: A longer answer is left out, so that an escalation doesn't grow by copies of an essay.
MAX_CHOICE_LENGTH = 1_000

#: Puts the model's own answer ahead of those that it is tied with.
_TIE_BREAK = 1e-9


class Choice(TypedDict):
    """Its `answer` can be sent back as a `label`."""

    answer: Answer
    probability: NotRequired[float]
    votes: NotRequired[int]


def choices(scores: Scores, rows: Ints) -> list[list[Choice]]:
    """The choices for each of these rows."""
    wanted = np.zeros(scores.size, dtype=bool)
    wanted[rows] = True
    found: dict[int, list[Choice]] = {}
    ballots = scores.fields["votes"]
    for vectors in scores.vectors + scores.long_vectors:
        found.update(_of_vectors(scores, vectors, wanted, ballots))
    others, teller = [row for row in rows.tolist() if row not in found], None
    for row, names in zip(others, scores.classes_of(others), strict=True):
        if ballots[row]:
            teller = teller or Teller()
            found[row] = _of_votes(ballots[row], names, teller)
        else:
            found[row] = _of_answer(scores.answers[row], float(scores.confidence[row]), names)
    return [found[row] for row in rows.tolist()]


def class_name(answer: Answer, names: Names) -> Answer:
    """The name of the class that an answer without a vector means, or else the answer itself."""
    if not names:
        return answer
    classes = class_list(names)
    index = classes.find(answer, by_name_first=not classes.worded)
    return answer if index is None else names[index]


def _of_vectors(
    scores: Scores, vectors: Vectors, wanted: Bools, ballots: list[Any]
) -> Iterator[tuple[int, list[Choice]]]:
    if not len(taken := wanted[vectors.rows].nonzero()[0]):
        return
    rows, p = vectors.rows[taken], vectors.probabilities[taken]
    each, size = np.arange(len(rows))[:, None], p.shape[1]
    rank = -p
    rank[each[:, 0], scores.top[rows]] -= _TIE_BREAK
    if size > MAX_CLASSWISE:
        few = np.sort(np.argpartition(rank, MAX_RANKED)[:, :MAX_RANKED])
        best = few[each, np.argsort(rank[each, few], kind="stable")]
    else:
        best = np.argsort(rank, kind="stable")[:, :MAX_RANKED]
    unnamed = range(size if size <= MAX_CLASSWISE else 0)
    named = map(vectors.names_at, taken.tolist())
    columns = rows.tolist(), named, best.tolist(), p[each, best].tolist()
    for row, names, indices, shares in zip(*columns, strict=True):
        votes = ballots[row]
        cast = len(votes) - votes.count(None) if votes else 0
        ranked = [
            _ranked(names[index] if names else index, share, cast)
            for index, share in zip(indices, shares, strict=True)
            if share
        ]
        yield row, _listed(ranked, _classes(names) if names else unnamed)


def _of_votes(votes: list[Answer | None], names: Names, teller: Teller) -> list[Choice]:
    """Among known classes, only the winner may be something else: no other could be a label."""
    numbers = teller.numbered(votes, names)
    counts = Counter(number for number in numbers if number >= 0)
    ranked: list[Choice] = []
    for place, (number, count) in enumerate(counts.most_common(MAX_RANKED)):
        vote = votes[numbers.index(number)]
        assert vote is not None
        index = class_list(names).find(vote, by_name_first=True) if names else None
        if not names or index is not None or not place:
            answer = vote if not names or index is None else names[index]
            ranked.append(_ranked(answer, count / counts.total(), counts.total()))
    return _listed(ranked, _classes(names))


def _of_answer(answer: Answer | None, confidence: float, names: Names) -> list[Choice]:
    if answer is None:
        # A confidence that came with no answer can be graded only by `correct`.
        return _listed([], _classes(names)) if math.isnan(confidence) else []
    answer = class_name(answer, names)
    own = Choice(answer=answer) if math.isnan(confidence) else _ranked(answer, confidence, 0)
    return _listed([own], _classes(names))


def _ranked(answer: Answer, probability: float, cast: int) -> Choice:
    """`cast` is how many votes there were in all, or 0."""
    if cast:
        return {"answer": answer, "probability": probability, "votes": round(probability * cast)}
    return {"answer": answer, "probability": probability}


def _listed(ranked: list[Choice], classes: tuple[str, ...] | range) -> list[Choice]:
    ranked = [choice for choice in ranked if _can_be_label(choice["answer"])]
    seen = {choice["answer"] for choice in ranked}
    return ranked + [{"answer": name} for name in classes if name not in seen]


def _classes(names: Names) -> tuple[str, ...]:
    return _distinct(names) if names and len(names) <= MAX_CLASSWISE else ()


@lru_cache(maxsize=64)
def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    repeats = {index for index, _ in spelt_twice(names)}
    return tuple(n for at, n in enumerate(names) if at not in repeats and _can_be_label(n))


def _can_be_label(answer: Answer) -> bool:
    """Not if it would be read as no label, or as another one."""
    if isinstance(answer, str):
        return 0 < len(answer.strip()) <= MAX_CHOICE_LENGTH and unwrapped(answer) == answer
    return not isinstance(answer, float) or math.isfinite(answer)
