"""Sizes each partition's batches so that their commits are short."""

from monitor.service.messages import Partition

#: Redis serves nobody else during a commit. Batches aim at this `Receipt.weight`.
_USUAL_WEIGHT = 4_000
#: A batch that turns out heavier than this is counted in parts.
MOST_WEIGHT = 5_000
#: The messages in a partition's first batch.
_FIRST = 500


class BatchSizes:
    """A message's weight depends on the traffic, so it is learnt from the last batch.

    A smaller batch shares fewer of its buckets and weighs more for each message, so sizes grow
    towards their mark without passing it.
    """

    def __init__(self, largest: int) -> None:
        self._largest = largest
        self._learnt: dict[Partition, int] = {}

    def of(self, partition: Partition) -> int:
        """The most messages for its next batch. Any thread may ask."""
        return min(self._learnt.get(partition, _FIRST), self._largest)

    def learn(self, partition: Partition, messages: int, weight: int) -> None:
        size = max(1, int(messages * _USUAL_WEIGHT / max(weight, 1)))
        # A light batch, such as the end of a fetch, is no reason to make the next one smaller.
        if weight > _USUAL_WEIGHT or size > self.of(partition):
            self._learnt[partition] = size
