"""A memory store for replay, which can try a change and take it back."""

import math
from copy import copy, deepcopy
from typing import Any, NewType

from monitor.store.memory import MemoryStore

Checkpoint = NewType("Checkpoint", dict[str, Any])


class RewindableStore(MemoryStore):
    def checkpoint(self) -> Checkpoint:
        """All that the store holds. Records and buckets are bytes, so they needn't be copied."""
        saved = {name: copy(value) for name, value in vars(self).items()}
        saved["_queue_hours"] = deepcopy(self._queue_hours)
        saved["_compactor"].cutoffs = dict(self._compactor.cutoffs)
        return Checkpoint(saved)

    def rewind(self, checkpoint: Checkpoint) -> None:
        """A checkpoint serves only once."""
        vars(self).update(checkpoint)

    def expiries(self, ids: set[str]) -> dict[str, float]:
        """When the records of these requests expire, for those that have one."""
        return {id: self._record_expiry.get(id, math.inf) for id in ids & self._records.keys()}

    def expire_at(self, ids: set[str], until: float) -> None:
        """Set when the records of these requests expire, even if that is sooner than before."""
        held = [id for id in ids if self._record_expiry.pop(id, None) is not None]
        self._keep(held, until)
