"""When two answers, class names or labels are the same. docs/grading.md gives the rule.

An answer's *spelling* ignores only case and surrounding space, and is what records store. Its
*normal* form also ignores its dress. Each has a hash.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from itertools import compress
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from monitor.scoring.dress import choice_letter, is_plain, may_be_dressed, plain_number, undressed

Given = str | bool | int | float

#: A label as it is compared: a whole number that came as a number, or else text.
Value = int | str

Hashes = NDArray[np.uint32]

#: Longer text is shortened by a hash.
LONGEST = 96
#: Every fingerprint has these bits set, so that a label's entry can keep flags in their place.
SPARE_BITS = 3

#: Hashes that are replaced: 0 means no answer, and true and false equal 1 and 0.
_SAME_AS = {0: 1, crc32(b"true"): crc32(b"1"), crc32(b"false"): crc32(b"0")}
#: The hashes of yes and no, which are spelt unlike 1 and 0 but have their fingerprints.
YES_AND_NO = {crc32(b"yes"): crc32(b"1"), crc32(b"no"): crc32(b"0")}

_DIGITS = re.compile(r"([0-9]+(?:\.[0-9]+)?)")


class Forms(NamedTuple):
    """The hashes by which an answer, a class name or a label is recognised."""

    spelling: int
    #: 0 if only its spelling will do, because another class has the same normal form.
    fingerprint: int
    #: The fingerprint of "B" for a choice such as "B) copper", or else 0.
    letter: int = 0

    @classmethod
    def plain(cls, spelling: int) -> "Forms":
        """The forms of something that has no dress, from the hash of its spelling."""
        return cls(spelling, YES_AND_NO.get(spelling, spelling) | SPARE_BITS)

    def same_as(self, other: "Forms") -> bool:
        if self.spelling == other.spelling:
            return True
        if not (self.fingerprint and other.fingerprint):
            return False
        return self.fingerprint in other[1:] or self.letter == other.fingerprint


def spelling(answer: Given) -> Value:
    """An answer without case or surrounding space. Long text is shortened by a hash."""
    if isinstance(answer, str):
        return _shortened(answer.strip().casefold())
    if isinstance(answer, bool):
        return "true" if answer else "false"
    if abs(answer) < 2**63 and answer == int(answer):
        return int(answer)
    return spelling(hex(answer) if isinstance(answer, int) else str(answer))


def normal(answer: Given) -> Value:
    """The form in which an answer or a label is compared: its spelling, undressed."""
    text = answer if isinstance(answer, str) else spelling(answer)
    return _normal_text(text.strip().casefold()) if isinstance(text, str) else text


# The same text is often asked for several times in a row.
@lru_cache(maxsize=16)
def _normal_text(folded: str) -> str:
    if is_plain(folded) and folded not in ("yes", "no"):
        return _shortened(folded)
    return _shortened(plain_number(undressed(folded)))


def fingerprint(answer: Given) -> int:
    """A hash that is never 0. It is equal for 1, "1.0", true and "Yes.", or "A" and "(a)"."""
    return _hash(normal(answer)) | SPARE_BITS


def spelling_hash(answer: Given) -> int:
    """A stored hash of 32 bits, never 0. It is equal for 1, "1" and true, or "A" and " a"."""
    return _hash(spelling(answer))


def forms(answer: Given) -> Forms:
    if not isinstance(answer, str):
        return Forms(spelling_hash(answer), fingerprint(answer))
    if is_plain(folded := answer.strip().casefold()):
        return Forms.plain(_hash(_shortened(folded)))
    text = str(normal(answer))
    letter = choice_letter(text)
    return Forms(
        spelling_hash(answer), _hash(text) | SPARE_BITS, fingerprint(letter) if letter else 0
    )


def hashed(texts: Sequence[bytes]) -> Hashes:
    """The hashes of texts that are spellings or normal forms already."""
    hashes = np.fromiter(map(crc32, texts), np.uint32, len(texts))
    for found, same in _SAME_AS.items():
        hashes[hashes == found] = same
    return hashes


def short_spellings(answers: Sequence[Any]) -> list[str] | None:
    """A fast path: the spellings of the usual answers, which are all short lines of text."""
    with suppress(TypeError):  # some aren't text
        texts = "\n".join(map(str.strip, answers)).casefold().split("\n")
        if len(texts) == len(answers) and max(map(len, texts)) <= LONGEST:
            return texts
    return None


def all_forms(answers: Sequence[Any]) -> tuple[Hashes, dict[Given, Forms]]:
    """Each answer's `spelling_hash`, and the forms of those where they don't follow from it."""
    doubtful: Iterable[Given] = answers
    if (texts := short_spellings(answers)) is not None:
        hashes = hashed("\n".join(texts).encode(errors="replace").split(b"\n"))
        dressed = may_be_dressed(texts)
        doubtful = compress(answers, map(dressed.__contains__, texts)) if dressed else ()
    else:
        each = lru_cache(None, typed=True)(spelling_hash)
        hashes = np.fromiter(map(each, answers), np.uint32, len(answers))
    found = ((answer, forms(answer)) for answer in set(doubtful))
    return hashes, {answer: own for answer, own in found if own != Forms.plain(own.spelling)}


def _hash(value: Value) -> int:
    found = crc32(str(value).encode(errors="replace"))
    return _SAME_AS.get(found, found)


def _shortened(text: str) -> str:
    if len(text) <= LONGEST:
        return text
    return text[:32] + blake2b(text.encode(errors="replace"), digest_size=16).hexdigest()


def all_slots(lists: NDArray[np.object_]) -> NDArray[np.intp]:
    """Each name's slot in the sums, whatever order events use. Each row is a list of names.

    Buckets are stored in this order: whole numbers first, and then the rest alphabetically.
    """
    bare = list(map(str.casefold, map(str.strip, lists.ravel().tolist())))
    keys = [np.fromiter(bare, object, len(bare))]
    if any(map(str.isdigit, bare)):
        keys.append(np.array([len(name) if name.isdigit() else 1 << 16 for name in bare]))
    return np.lexsort([key.reshape(lists.shape) for key in keys]).argsort()


@lru_cache(maxsize=64)
def slots(names: tuple[str, ...]) -> tuple[int, ...]:
    return tuple(all_slots(np.array([names], object))[0].tolist())


def sort_key(name: str) -> tuple[bool, list[Any]]:
    """The order of classes that came in none: whole numbers first, and LABEL_2 before LABEL_10."""
    bare = name.strip().casefold()
    parts: list[Any] = _DIGITS.split(bare)
    for at in range(1, len(parts), 2):
        parts[at] = float(parts[at])
    return not bare.isdigit(), parts
