"""The drift tests take each prediction and each label once.

Their state has counts of both, which fade over a day. So what each round added is faded too, from
the round's start and from its end, and the state must lie between the two sums.
"""

import math
import time
from typing import NamedTuple

from benchmarks.chaos.checks.problems import Problem
from benchmarks.chaos.settings import BROKEN
from tests.services import wait_for

#: The tests take all of these models' labels as they arrive. Only BROKEN's need no join.
_MODELS = ("llm", "ensemble", BROKEN)
#: The counts, by their names in the report and in the state.
_COUNTS = {"predictions": "predictions", "labelled": "labels"}
_DAY = 86_400


class _Round(NamedTuple):
    began: float
    ended: float
    added: float


class DriftIntake:
    def __init__(self, ledger):
        self._ledger = ledger
        self._began = time.time()
        #: Both are by model and count.
        self._rounds, self._sent = {}, {}

    def check(self, outputs, fault):
        wait_for(lambda: not outputs.untested(), "the drift tests to take the journal", every=0.1)
        states, models, now = outputs.drift_states(_MODELS), self._ledger.models(), time.time()
        if 0 in fault.empties:
            self._rounds, self._sent = {}, {}
        for key in ((model, count) for model in _MODELS for count in _COUNTS):
            model, count = key
            rounds, sent = self._rounds.setdefault(key, []), models[model][count]
            added, self._sent[key] = sent - self._sent.get(key, 0), sent
            rounds.append(_Round(self._began, now, added))
            least = sum(_faded(each.added, now - each.began) for each in rounds)
            most = sum(_faded(each.added, now - each.ended) for each in rounds)
            found = _taken(states[model], _COUNTS[count], now)
            fewer, more = (added * share for share in _leeway(fault, model, len(outputs.shards)))
            if not least - fewer - 0.5 < found < most + more + 0.5:
                detail = f"{model} has {found:.1f} {count}, for {least:.1f} to {most:.1f}"
                yield Problem("drift tests", detail)
            if fewer:
                self._rounds[key] = [_Round(now, now, found)]
        self._began = now


def _leeway(fault, model, shards):
    """How many fewer and how many more the tests may take, as shares of what the round adds."""
    if len(fault.empties) == shards:
        return 0, 0
    if 0 in fault.empties:  # They start again, without most of the other shards' past.
        return 1 - 0.5 / shards, 0
    if set(fault.forgets) - {0} and model != BROKEN:  # New events can overtake those being rebuilt.
        return 1 / shards, 0.05
    return 0, 0


def _taken(state, field, now):
    scopes = state.scopes.items() if state else ()
    volumes = [each.volume for scope, each in scopes if scope.segment is None]
    return sum(_faded(getattr(volume, field), now - volume.time) for volume in volumes)


def _faded(count, seconds):
    return count * math.exp(-seconds / _DAY)
