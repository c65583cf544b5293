"""Sizes each partition's batches so that their commits are short."""

from monitor.config.connections import WorkerSettings
from monitor.service.messages import Partition

#: The messages in a partition's first batch.
_FIRST = 500


class BatchSizes:
    """A message's weight depends on the traffic, so it is learnt from the last batch.

    A smaller batch shares fewer of its buckets and weighs more for each message, so sizes grow
    towards their mark without passing it.
    """

    def __init__(self, settings: WorkerSettings) -> None:
        self._largest, self._usual_weight = settings.batch_size, settings.commit_size
        #: A batch whose `Receipt.weight` turns out greater than this is counted in parts.
        self.most_weight = settings.commit_size * 5 // 4
        self._learnt: dict[Partition, int] = {}

    def of(self, partition: Partition) -> int:
        """The most messages for its next batch. Any thread may ask."""
        return min(self._learnt.get(partition, _FIRST), self._largest)

    def learn(self, partition: Partition, messages: int, weight: int) -> None:
        size = max(1, int(messages * self._usual_weight / max(weight, 1)))
        # A light batch, such as the end of a fetch, is no reason to make the next one smaller.
        if weight > self._usual_weight or size > self.of(partition):
            self._learnt[partition] = size
