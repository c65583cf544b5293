"""When a replay refits a promised error rate.

A worker refits every few seconds. A replay would spend all its time on that, so it waits until a
model has enough new labels to make a difference.
"""

import sys
from collections import Counter

import numpy as np

from monitor.config import Settings
from monitor.evaluation.fair_labels import read_promises
from monitor.routing.policy import Policy
from monitor.store import Store
from monitor.sums.of_verdicts import SampledVerdicts

#: A model is refitted once its fair labels have grown by this share, within these limits.
_GROWTH = 0.02
_FEWEST_LABELS, _MOST_LABELS = 20, 200


class Refits:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.wanted = any(rule.max_error is not None for rule in settings.all_routing())
        self._labels: Counter[str] = Counter()
        self._unused: Counter[str] = Counter()
        #: How many predictions may be routed before `apply` is called again.
        self.rows = _MOST_LABELS if self.wanted else sys.maxsize

    def note(self, verdicts: SampledVerdicts) -> None:
        if not self.wanted:
            return
        counts = np.bincount(verdicts.stream[verdicts.fair], minlength=len(verdicts.streams))
        for stream, count in zip(verdicts.streams, counts.tolist(), strict=True):
            self._labels[stream.model] += count
            self._unused[stream.model] += count
        self.rows = _MOST_LABELS * max(len({stream.model for stream in verdicts.streams}), 1)

    async def apply(self, store: Store, policy: Policy, now: float) -> Policy:
        """The policy, with the promises that are due refitted."""
        due = [model for model, count in self._unused.items() if count >= self._step(model)]
        if not due:
            return policy
        catalog = await store.catalog()
        promises = [promise for promise in policy.promises if promise.model not in due]
        for model in due:
            promises += await read_promises(store, self._settings, model, catalog, now)
            del self._unused[model]
        return policy.keeping(promises)

    def _step(self, model: str) -> float:
        return min(_FEWEST_LABELS + _GROWTH * self._labels[model], _MOST_LABELS)
