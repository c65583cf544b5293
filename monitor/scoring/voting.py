"""From hard votes to class numbers. A missing vote is −1."""

from functools import lru_cache
from typing import Any

from monitor.scoring.answers import Given, forms
from monitor.scoring.classes import MAX_CLASSWISE, class_list
from monitor.scoring.scores import Names


class Teller:
    """Numbers the votes of one batch, and reads each distinct vote once."""

    def __init__(self) -> None:
        self._forms = lru_cache(None, typed=True)(forms)
        self._class = lru_cache(None, typed=True)(_class)

    def numbered(self, votes: list[Any], names: Names) -> list[int]:
        """Number the distinct answers from 0. "B) copper" is B if another vote is that letter."""
        cast = {vote: self._forms(vote) for vote in dict.fromkeys(votes) if vote is not None}
        fingerprints = {own.fingerprint for own in cast.values()}
        answers: dict[tuple[bool, int], int] = {}
        numbers = {None: -1}
        for vote, own in cast.items():
            if names and (index := self._class(vote, names)) is not None:
                answer = True, index
            else:
                answer = False, own.letter if own.letter in fingerprints else own.fingerprint
            numbers[vote] = answers.setdefault(answer, len(answers))
        return [numbers[vote] for vote in votes]

    def by_class(self, votes: list[Any], names: Names) -> list[int] | None:
        """Each vote's index in `names`, or None unless every vote is one of those classes."""
        if not names or len(names) > MAX_CLASSWISE:
            return None
        numbers = {}
        for vote in dict.fromkeys(votes):
            number = -1 if vote is None else self._class(vote, names)
            if number is None:
                return None
            numbers[vote] = number
        return [numbers[vote] for vote in votes]


def _class(vote: Given, names: tuple[str, ...]) -> int | None:
    return class_list(names).find(vote, by_name_first=True)
