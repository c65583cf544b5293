"""Gathers one batch's signs and examples, model by model."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from monitor.config.settings import RetentionSettings
from monitor.misread.signs import EXAMPLE_KEPT, Example, Sign, example_key, sign_sums, stream_of
from monitor.scoring.columns import number_keys, rows_by
from monitor.stats.grid import Floats, Ints
from monitor.sums.appends import Appends

#: The `name_hash` of each row's model.
Models = NDArray[np.uint32]


class Notebook:
    def __init__(self) -> None:
        self._counts: dict[int, defaultdict[tuple[Sign, int], float]] = {}
        self.examples: Appends = {}

    def add(self, stream: int, sign: Sign, value: float, slot: int = 0) -> None:
        if value:
            self._counts.setdefault(stream, defaultdict(float))[sign, slot] += value

    def count(self, sign: Sign, models: Models, weights: Floats | Ints | None = None) -> None:
        """Count some rows, each for its model."""
        if len(models):
            hashes, index = number_keys(models)
            for model, total in zip(hashes, np.bincount(index, weights).tolist(), strict=True):
                self.add(stream_of(model), sign, total)

    def show(self, sign: Sign, models: Models, example: Callable[[int], Example]) -> None:
        """Keep an example for each model. `example` is given the index of the model's first row."""
        for model, rows in rows_by(models):
            self.keep(stream_of(model), sign, example(int(rows[0])))

    def note(self, sign: Sign, models: Models, example: Callable[[int], Example]) -> None:
        self.count(sign, models)
        self.show(sign, models, example)

    def keep(self, stream: int, number: int, example: Example) -> None:
        self.examples[example_key(stream, number)] = example.encode(), EXAMPLE_KEPT

    def sums(self, retention: RetentionSettings, now: float) -> Appends:
        sums: Appends = {}
        for stream, counts in self._counts.items():
            sums |= sign_sums(stream, counts, retention, now)
        return sums
