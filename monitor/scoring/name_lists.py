"""The class names of many vectors at once. Each request may have its own, as in a quiz."""

from functools import cached_property, lru_cache
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from monitor.scoring.answers import Hashes, all_forms, all_slots, spelling_hash
from monitor.scoring.classes import MAX_CLASSWISE, class_list, spelt_twice
from monitor.scoring.notes import Note, brief
from monitor.stats.grid import Bools, Ints

_ZERO, _ONE = spelling_hash(0), spelling_hash(1)


class NameLists:
    """Lists of names that have one length. Its arrays are shaped (lists, classes)."""

    def __init__(self, lists: list[tuple[str, ...]]) -> None:
        self.lists = lists
        self.names = np.fromiter(chain.from_iterable(lists), object).reshape(len(lists), -1)
        #: The hash of each name's spelling, and the note of a prediction that has it as its answer.
        self.spellings, plain = _spell_plain(self.names)
        self.notes = np.full(self.names.shape, b"", object)
        self._others: list[int] = (~plain).nonzero()[0].tolist()
        for at in self._others:
            self.spellings[at], self.notes[at] = _spell(lists[at])

    @cached_property
    def slots(self) -> Ints:
        return all_slots(self.names)

    @cached_property
    def spelt_twice(self) -> dict[int, list[tuple[int, int]]]:
        """What `classes.spelt_twice` finds, for each list in which it finds anything."""
        return {at: pairs for at in self._others if (pairs := spelt_twice(self.lists[at]))}


def name_lists(lists: list[tuple[str, ...]]) -> NameLists:
    """Most models have one list, which is read only once."""
    return _one_list(lists[0]) if len(lists) == 1 else NameLists(lists)


@lru_cache(maxsize=16)
def _one_list(names: tuple[str, ...]) -> NameLists:
    return NameLists([names])


def _spell_plain(names: NDArray[np.object_]) -> tuple[Hashes, Bools]:
    """A fast path: which lists need no note and repeat no name, after the hashes of those."""
    if names.shape[1] > MAX_CLASSWISE:
        return np.empty(names.shape, np.uint32), np.zeros(len(names), bool)
    each = names.ravel().tolist()
    hashes, dressed = all_forms(each)
    unusual = (hashes == _ZERO) | (hashes == _ONE)
    if dressed:
        unusual |= np.fromiter(map(dressed.__contains__, each), bool)
    hashes = hashes.reshape(names.shape)
    repeats = np.diff(np.sort(hashes)) == 0
    return hashes, ~(unusual.reshape(names.shape).any(axis=1) | repeats.any(axis=1))


@lru_cache(maxsize=16)
def _spell(names: tuple[str, ...]) -> tuple[Hashes, NDArray[np.object_]]:
    """By index of the answer, the hash of its spelling and the prediction's note."""
    classes = class_list(names)
    spellings = tuple(name.spelling for name in classes.names)
    if len(names) > MAX_CLASSWISE:
        alone = brief(map(classes.alone, range(len(names))))
        notes = [Note(name, worded=classes.worded).encode() for name in alone]
    else:
        listed = brief(classes.names)
        # Classes called true and false have the hashes of 1 and 0, which may be others' indices.
        swapped = _ZERO in spellings[1:] or _ONE in spellings[:1] + spellings[2:]
        needed = listed != spellings or (classes.worded and swapped)
        notes = [Note(names=listed, worded=classes.worded).encode() if needed else b""] * len(names)
    return np.array(spellings, np.uint32), np.fromiter(notes, object, len(names))
