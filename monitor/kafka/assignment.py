"""The partitions that this worker holds, and how far it has got in each."""

from dataclasses import dataclass, field

import structlog
from aiokafka import TopicPartition

from monitor.kafka.connection import KafkaUnavailable
from monitor.kafka.reader import Reader
from monitor.routing.past import PastDecisions

log = structlog.get_logger()


@dataclass
class Cursor:
    """How far a partition has been counted, has been sent on, and is committed in the group."""

    counted: int
    sent: int
    committed: int | None
    #: Where the shards that were ahead of `counted` stood. No batch may span one of these.
    ahead: list[int] = field(default_factory=list)


@dataclass
class Assignment:
    """One generation of the group. Work that outlives it changes nothing in the next."""

    reader: Reader
    partitions: list[TopicPartition]
    cursors: dict[TopicPartition, Cursor] = field(default_factory=dict)
    #: What the first pass decided. It is None outside a rebuild, and until it has been read back.
    past: PastDecisions | None = None

    def awaits_past(self) -> bool:
        """While it does, no partition is counted, since the queues' places are not yet restored."""
        return self.past is None and bool(self.rebuilding())

    def rebuilding(self) -> dict[TopicPartition, range]:
        """The offsets that were sent on, and have yet to be counted again."""
        return {p: range(c.counted, c.sent) for p, c in self.cursors.items() if c.counted < c.sent}

    async def commit(self) -> None:
        """Tell the group what has been sent. A failure costs only copies, if Redis is then lost."""
        due = {p: c.sent for p, c in self.cursors.items() if c.sent != c.committed}
        if not due:
            return
        try:
            await self.reader.commit(due)
        except KafkaUnavailable as error:
            log.debug("offsets not committed", cause=str(error))
            return
        for partition, offset in due.items():
            self.cursors[partition].committed = offset
