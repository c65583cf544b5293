"""From the shapes that probabilities come in to one array of (requests, members, classes)."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain, starmap
from operator import itemgetter
from struct import Struct, error
from typing import Any, NamedTuple

import numpy as np

from monitor.events import MAX_CLASSES, Cause, Refusal
from monitor.scoring.answers import forms
from monitor.scoring.classes import class_list, classes_of_map
from monitor.scoring.name_lists import NameLists
from monitor.scoring.scores import Names
from monitor.stats.grid import Bools, Floats, Ints

#: A vector that sums to within this of 1 is renormalised.
SUM_TOLERANCE = 0.02

#: Members × classes, for one request.
MAX_PROBABILITIES = 250_000


class Shape(NamedTuple):
    """Requests of one shape are scored together."""

    members: int
    classes: int
    #: Of each member: list, dict, float for the probability of class 1, or bytes if it is `packed`.
    form: type = bytes
    gaps: bool = False
    unordered: bool = False


def packed(members: list[Any] | None) -> list[Any] | tuple[int, int, bytes] | None:
    """A fast path: vectors of one length as (members, classes, doubles), and others as they are.

    As Python floats, a batch of ensembles is several times the size and outgrows the CPU's cache.
    """
    if members and type(members[0]) is list:
        classes = len(members[0])
        try:
            return len(members), classes, b"".join(starmap(_packer(classes), members))
        except (error, TypeError):  # ragged, or a member is missing
            pass
    return members


@lru_cache(maxsize=64)
def _packer(classes: int) -> Callable[..., bytes]:
    return Struct(f"{classes}d").pack


def packed_shapes(requests: list[Any]) -> list[tuple[Any, ...]] | None:
    """A fast path: the shapes of requests that are all `packed`."""
    if type(requests[0]) is tuple and len(set(map(type, requests))) == 1:
        return list(map(itemgetter(0, 1), requests))
    return None


def read(field: str, members: Any, names: Names) -> tuple[tuple[Any, ...], Any, Names]:
    """A request's `Shape`, its members and its class names. The keys of maps become those names.

    The shape is a plain tuple, since this runs for every request.
    """
    if type(members) is tuple:
        return members[:2], members, names
    gaps = None in members
    answered = [member for member in members if member is not None] if gaps else members
    if not answered:
        raise Refusal("probability", "no member answered")
    form, unordered = type(answered[0]), False
    if form is list:
        classes = len(answered[0])
        for member in answered:
            if len(member) != classes:
                raise Refusal("probability", "members are ragged: they differ in length")
    elif form is dict:
        keys = frozenset().union(*answered)
        if names is None:
            (names, by_key), unordered = classes_of_map(keys), True
        else:
            by_key = _classes_by_key(field, keys, names) if keys.difference(names) else {}
        if by_key:
            members = [member and _by_class(member, by_key) for member in members]
        classes = len(names)
    else:
        classes = 2
    return (len(members), classes, form, gaps, unordered), members, names


@lru_cache(maxsize=16)
def _classes_by_key(field: str, keys: frozenset[str], names: tuple[str, ...]) -> dict[str, str]:
    found = {key: key for key in keys.intersection(names)}
    for key in sorted(keys.difference(names)):
        index = class_list(names).named(key, forms(key))
        if index is None:
            raise Refusal("probability", f"{field} has class {key!r}, which classes lacks")
        found[key] = names[index]
    return found


def _by_class(member: dict[str, float], by_key: dict[str, str]) -> dict[str, float]:
    added: defaultdict[str, float] = defaultdict(float)
    for key, probability in member.items():
        added[by_key[key]] += probability
    return added


def misfit(field: str, shape: Shape, names: Names) -> tuple[Cause, str] | None:
    """Why requests of this shape and these class names must be refused, if they must."""
    if not shape.classes:
        return "probability", f"{field} is empty"
    if shape.classes > MAX_CLASSES or shape.members * shape.classes > MAX_PROBABILITIES:
        limits = f"{MAX_CLASSES:,} classes and {MAX_PROBABILITIES:,} probabilities"
        return "limit", f"{field} is past the limits of {limits}"
    if names is not None and len(names) != shape.classes:
        return "schema", f"{len(names)} classes for {shape.classes} probabilities"
    if names is not None and len(set(names)) != shape.classes:
        return "schema", "classes holds a name twice"
    return None


def stack(requests: Sequence[Any], names: Sequence[Any], shape: Shape) -> tuple[Floats, Bools]:
    """The probabilities, and which members answered. One that didn't is given a uniform vector."""
    k, dimensions = shape.classes, (len(requests), shape.members)
    members: Any = chain.from_iterable(requests)
    if shape.form is dict:
        members = (
            None if member is None else [member.get(name, 0.0) for name in own]
            for request, own in zip(requests, names, strict=True)
            for member in request
        )
    present = np.ones(dimensions, dtype=bool)
    if shape.form is bytes:
        doubles = b"".join(map(itemgetter(2), requests))
        return np.frombuffer(doubles).reshape(*dimensions, k), present
    if shape.gaps:
        members = list(members)
        present = np.array([member is not None for member in members]).reshape(dimensions)
        filler = 0.5 if shape.form is float else [1 / k] * k
        members = [filler if member is None else member for member in members]
    if shape.form is float:
        positive = np.fromiter(members, dtype=np.float64).reshape(dimensions)
        return np.stack([1 - positive, positive], axis=2), present
    # Twice as fast as np.array on nested lists.
    doubles = b"".join(starmap(_packer(k), members))
    return np.frombuffer(doubles).reshape(*dimensions, k), present


def add_up_spellings(p: Floats, names: NameLists, listed: Ints) -> None:
    """Give a class that is listed twice all its probability at its first index, in place."""
    for at, pairs in names.spelt_twice.items():
        rows = listed == at
        for index, first in pairs:
            p[rows, :, first] += p[rows, :, index]
            p[rows, :, index] = 0


def normalise(field: str, p: Floats) -> tuple[Floats, dict[int, str]]:
    """Make each vector sum to 1. Requests that hold anything else are named, and made uniform."""
    with np.errstate(invalid="ignore", over="ignore"):
        sums = np.einsum("nmk->nm", p)
        good = (np.abs(sums - 1) <= SUM_TOLERANCE + 1e-9).all(axis=1)
    if not p.min() >= 0:
        good &= (p >= 0).all(axis=(1, 2))
    faults = {row: _fault(field, p[row], sums[row]) for row in np.flatnonzero(~good).tolist()}
    if faults:
        p, sums = np.where(good[:, None, None], p, 1), np.where(good[:, None], sums, p.shape[2])
    return p / sums[..., None], faults


def _fault(field: str, p: Floats, sums: Floats) -> str:
    if not np.isfinite(p).all():
        return f"{field} holds NaN or infinity"
    if p.min() < 0 or p.max() > 1 + SUM_TOLERANCE:
        return f"{field} must lie between 0 and 1: are these logits or percentages?"
    worst = sums[np.abs(sums - 1).argmax()]
    return f"{field} sums to {worst:.4g}, not to within {SUM_TOLERANCE} of 1"
