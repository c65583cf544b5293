"""What grading needs to know of a prediction, beyond the spellings of its answer and classes.

Most predictions need no note. `join.records` stores one after its prediction's entry.

Every entry spells answers, class names and labels as release 0.1.0 does, and slots by class are in
that release's order. An entry made under today's rule of grading has a bit set, which that release
ignores. The note holds the rest: a dressed answer's fingerprint, the classes of an answer that has
no vector, and last the tags, which a label's sample needs. It begins like a superseded prediction
with no model, so that release passes over it.
"""

from collections.abc import Iterable
from functools import lru_cache

import msgspec

from monitor.scoring.answers import Forms

#: A name's `Forms`, or just the hash of its spelling if it has no dress.
_Name = int | Forms


class Note(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True):
    """Fields are stored by position, so a new one goes last."""

    #: The answer, or the name of its class.
    answer: _Name = 0
    #: For an answer with classes but no vector: how many there are, and its class's index and slot.
    size: int = 0
    index: int | None = None
    slot: int | None = None
    #: The names of the classes, if there are few enough to be stored.
    names: tuple[_Name, ...] = ()
    #: As in `ClassList`.
    worded: bool = False
    #: Whether the answer came as an integer, or spells one among too many classes to store.
    numeric: bool = False
    #: Whether it won a vote.
    voted: bool = False
    #: The fingerprint of the prediction's own `label`, if that is too long to be stored whole.
    label: int = 0

    @property
    def by_name_first(self) -> bool:
        """Whether an integer that names a class is that class, as it is without a vector."""
        return self.voted or (self.size > 0 and not self.worded)

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def answer_forms(self, spelling: int) -> Forms:
        """The forms of the answer, given the hash that its prediction's entry has."""
        return _whole(self.answer or spelling)

    def name_forms(self) -> list[Forms]:
        return list(map(_whole, self.names))


_DECODER = msgspec.msgpack.Decoder(Note)


@lru_cache(maxsize=1024)
def read_note(data: bytes) -> Note:
    return _DECODER.decode(data) if data else Note()


def brief(names: Iterable[Forms]) -> tuple[_Name, ...]:
    """Names as a note holds them."""
    return tuple(name.spelling if name == Forms.plain(name.spelling) else name for name in names)


def _whole(name: _Name) -> Forms:
    return Forms.plain(name) if isinstance(name, int) else name
