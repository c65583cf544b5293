"""Compares JSON reports."""

import math


def differences(expected, found, path=""):
    """A line for each figure in `expected` that `found` lacks or gives differently."""
    if isinstance(expected, dict) and isinstance(found, dict):
        for key, value in expected.items():
            yield from differences(value, found.get(key), f"{path}/{key}")
    elif isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        for index, pair in enumerate(zip(expected, found, strict=True)):
            yield from differences(*pair, f"{path}/{index}")
    elif isinstance(expected, float) and isinstance(found, int | float):
        if not math.isclose(expected, found, rel_tol=1e-6, abs_tol=1e-9):
            yield f"{path}: {found} for {expected}"
    elif expected != found and not (expected == {} and found is None):
        yield f"{path}: {found} for {expected}"
