"""Which class an answer, a vote, a label or the key of a map means."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache

from monitor.scoring.answers import (
    YES_AND_NO,
    Forms,
    Given,
    Value,
    fingerprint,
    forms,
    normal,
    sort_key,
    spelling,
    spelling_hash,
)
from monitor.scoring.dress import are_plain_and_unlike, undressed

#: Figures by class are kept for up to this many classes.
MAX_CLASSWISE = 100

_BINARY: dict[Value, int] = {"false": 0, "true": 1}


class ClassList:
    """Some classes in order, with the forms of their names if those are known.

    `worded` says that no name is a number. The forms can't show it, since true has those of 1.
    """

    def __init__(self, size: int, names: Sequence[Forms] = (), worded: bool = False) -> None:
        self.size, self.names, self.worded = size, tuple(names), worded
        self._by_spelling: dict[int, int] = {}
        for index, name in enumerate(names):
            self._by_spelling.setdefault(name.spelling, index)

    @cached_property
    def _by_fingerprint(self) -> dict[int, list[int]]:
        found = defaultdict(list)
        for index in self._by_spelling.values():
            found[self.names[index].fingerprint].append(index)
        return found

    @cached_property
    def _by_letter(self) -> dict[int, list[int]]:
        found = defaultdict(list)
        for index in self._by_spelling.values():
            if letter := self.names[index].letter:
                found[letter].append(index)
        return found

    def find(self, answer: Given, by_name_first: bool = False) -> int | None:
        """The index of the class that an answer, a vote or a label means."""
        return self.index(spelling(answer), forms(answer), by_name_first)

    def index(self, value: Value, own: Forms, by_name_first: bool) -> int | None:
        """As `find`, given the spelling and the forms.

        An integer is an index and text is a name; either is tried as the other only if that fails.
        A map has no order of its own, so against one even an integer is first tried as a name.
        """
        number, named = whole_number(value), self.named(value, own)
        if number is not None and 0 <= number < self.size:
            if isinstance(value, int) and not by_name_first:
                return self._at(number)
            if named is None:
                is_name = isinstance(value, str) and self.named_like_indices
                return None if is_name else self._at(number)
            # Yes is 1 as an answer, but a class that is called yes is not named by a number.
            if self.names[named].spelling in YES_AND_NO or (self.worded and not by_name_first):
                return self._at(number)
            return named
        if named is None and self.size == 2:
            return _BINARY.get(normal(value))
        return named

    def named(self, value: Value, own: Forms) -> int | None:
        """The class of this name. Among classes that differ only in dress, the spelling decides."""
        if own.spelling in self._by_spelling:
            return self._by_spelling[own.spelling]
        alike = (
            self._by_fingerprint.get(own.fingerprint)
            or self._by_fingerprint.get(own.letter)
            or self._by_letter.get(own.fingerprint, [])
        )
        if len(alike) > 1:
            return self._by_spelling.get(spelling_hash(undressed(str(value))))
        return alike[0] if alike else None

    def alone(self, index: int) -> Forms:
        """A class's forms, for use without the list: they match no other class's name."""
        name = self.names[index]
        if len(self._by_fingerprint.get(name.fingerprint, ())) > 1:
            return Forms(name.spelling, 0)
        return name

    @cached_property
    def named_like_indices(self) -> bool:
        """Whether a class's index is another's name. Then a number in text can only be a name."""
        if self.worded:
            return False
        return any(
            named != index and self.names[named].spelling not in YES_AND_NO
            for index in range(len(self.names))
            for named in self._by_fingerprint.get(fingerprint(index), ())
        )

    def _at(self, index: int) -> int:
        """A class that is listed twice goes by its first index, where names are stored."""
        if 0 < len(self.names) <= MAX_CLASSWISE:
            return self._by_spelling[self.names[index].spelling]
        return index


def whole_number(value: Value) -> int | None:
    """The integer that a spelling is, or holds as text."""
    if isinstance(value, int):
        return value
    text = str(normal(value))
    return int(text) if text.isascii() and text.isdigit() else None


# These caches are small, since one list may have tens of thousands of names.
@lru_cache(maxsize=16)
def class_list(names: tuple[str, ...]) -> ClassList:
    worded = all(whole_number(spelling(name)) is None for name in names)
    return ClassList(len(names), list(map(forms, names)), worded)


@lru_cache(maxsize=16)
def classes_of_map(keys: frozenset[str]) -> tuple[tuple[str, ...], dict[str, str]]:
    """The classes of a map in order, and each key's class unless every key is a class's name.

    Keys that differ only in dress are one class, which goes by the shortest of them.
    """
    if are_plain_and_unlike(keys):
        return tuple(sorted(sorted(keys), key=sort_key)), {}
    spellings = defaultdict(list)
    for key in keys:
        spellings[undressed(key)].append(key)
    named = {
        min((key.strip() or key for key in alike), key=lambda key: (len(key), key)): alike
        for alike in spellings.values()
    }
    names = tuple(sorted(sorted(named), key=sort_key))
    return names, {} if keys == set(names) else {k: name for name in names for k in named[name]}


@lru_cache(maxsize=64)
def spelt_twice(names: tuple[str, ...]) -> list[tuple[int, int]]:
    """The index of each name that repeats an earlier one's spelling, with that one's index."""
    first: dict[Value, int] = {}
    pairs = [(index, first.setdefault(spelling(name), index)) for index, name in enumerate(names)]
    return [(index, earlier) for index, earlier in pairs if index != earlier]
