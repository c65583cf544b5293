"""Which entries of one record affect how another is counted. Matching and both stores ask here."""

from monitor.join.records import (
    BARE,
    JUDGED,
    KIND,
    KINDS,
    LABEL,
    MODEL,
    OWNER,
    SHARING,
    TRAITS,
    Trait,
    split,
)

#: For each kind of entry that holds a label, the kinds of prediction that it grades.
_GRADES = {LABEL: (BARE, JUDGED, SHARING), SHARING: (BARE,)}

#: For each kind, the kinds that it grades or is graded by. A label may also repeat another label.
#: The commit script is given this table.
RELATED_KINDS = {
    kind: tuple(
        other
        for other in sorted(KINDS)
        if other in _GRADES.get(kind, ())
        or kind in _GRADES.get(other, ())
        or kind == other == LABEL
    )
    for kind in KINDS
}

_EVERY_MODEL = bytes(4)
_SUPERSEDED = int(Trait.SUPERSEDED)


def grades(entry: bytes, prediction: bytes) -> bool:
    """Whether the first entry holds a label that the second is to be graded by."""
    kind = entry[KIND]
    if prediction[KIND] not in _GRADES.get(kind, ()) or prediction[TRAITS] & _SUPERSEDED:
        return False
    return kind != LABEL or entry[MODEL] in (_EVERY_MODEL, prediction[MODEL])


def related(entry: bytes, other: bytes) -> bool:
    """Whether one entry may repeat the other, or grade it."""
    return entry[OWNER] == other[OWNER] or other[KIND] in RELATED_KINDS[entry[KIND]]


def related_entries(entry: bytes, record: bytes) -> list[bytes]:
    """The entries of a record that are related to a new one."""
    if surely_unrelated(entry, record):
        return []
    return [other for other in split(record) if related(entry, other)]


def surely_unrelated(entry: bytes, record: bytes) -> bool:
    """A fast path: a related entry's owner or kind would occur somewhere in the record's bytes."""
    for kind in RELATED_KINDS[entry[KIND]]:
        if record.find(kind) >= 0:
            return False
    return record.find(entry[OWNER]) < 0


def collide(loaded: bytes, theirs: bytes, mine: bytes) -> bool:
    """Whether entries that two workers added to one `loaded` record had to be counted in turn.

    They had to if they are related to each other, or both to an entry that was already there.
    """
    return any(
        related(own, other) or any(related(own, e) and related(other, e) for e in split(loaded))
        for own in split(mine)
        for other in split(theirs)
    )
