"""What `/healthz` and `/readyz` report, and why the page may be blind."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import structlog

from monitor.errors import Unavailable
from monitor.evaluation.snapshot import Blindness
from monitor.service.messages import Partition, partition_name
from monitor.service.metrics import Metrics
from monitor.web.server import Page

log = structlog.get_logger()

#: Stands in for the partitions of a worker that has none.
STANDBY = Partition("", -1)


class Health:
    """Ready means that the servers answer, and healthy that every partition makes progress.

    Progress is a counted batch, or the source's word that nothing is waiting. A process that is
    merely running shows neither.
    """

    def __init__(self, stall_timeout: float, metrics: Metrics) -> None:
        self._stall_timeout = stall_timeout
        self._problems: dict[tuple[str, str], str] = {}
        #: When each server that is down was first found so, by the wall clock.
        self._down_since: dict[str, float] = {}
        self._progress: dict[Partition, float] = {STANDBY: time.monotonic()}
        self._causes: dict[Partition, str] = {}
        #: Why the figures lack events that are yet to be counted again, and since when.
        self._lacking_since: dict[str, float] = {}
        self._joined = False
        metrics.stalled.set_function(self.stalled_for)

    def failed(self, activity: str, error: Unavailable) -> None:
        """Note a failure by activity, since a full Redis answers a probe but refuses a batch."""
        if (error.dependency, activity) not in self._problems:
            log.warning(f"{error.dependency} is unavailable", activity=activity, cause=str(error))
        if self.is_up(error.dependency):
            self._down_since[error.dependency] = time.time()
        self._problems[error.dependency, activity] = str(error)

    def recovered(self, activity: str) -> None:
        for dependency, _ in [key for key in self._problems if key[1] == activity]:
            del self._problems[dependency, activity]
            log.info(f"{dependency} is back", activity=activity)

    @contextmanager
    def checking(self, activity: str) -> Iterator[None]:
        """Note whether a block of work found its servers available. It swallows `Unavailable`."""
        try:
            yield
        except Unavailable as error:
            self.failed(activity, error)
        else:
            self.recovered(activity)

    def is_up(self, dependency: str) -> bool:
        return all(failed != dependency for failed, _ in list(self._problems))

    def assigned(self, partitions: Collection[Partition]) -> None:
        """Watch these partitions. One that stays keeps its clock, so no rebalance hides a stall."""
        now = time.monotonic()
        self._progress = {key: self._progress.get(key, now) for key in partitions or [STANDBY]}
        self._joined = True

    def progressed(self, partition: Partition) -> None:
        if partition in self._progress:
            self._progress[partition] = time.monotonic()
        if self._causes.pop(partition, None):
            log.info("no longer stalled", partition=partition_name(partition))

    def held_up(self, partition: Partition, cause: str) -> None:
        """Say why a partition makes no progress. That is reported once it amounts to a stall."""
        if partition in self._stalled():
            if partition not in self._causes:
                log.warning("stalled", partition=partition_name(partition), cause=cause)
            self._causes[partition] = cause

    def lacks(self, cause: str, now_true: bool) -> None:
        """Note whether the figures lack events, for a cause that will pass."""
        if now_true:
            self._lacking_since.setdefault(cause, time.time())
        else:
            self._lacking_since.pop(cause, None)

    def _stalled(self) -> list[Partition]:
        since = time.monotonic() - self._stall_timeout
        return [partition for partition, last in self._progress.items() if last < since]

    def stalled_for(self) -> float:
        return time.monotonic() - min(self._progress.values())

    def blind(self) -> list[Blindness]:
        """Why events may be going uncounted, the oldest cause first."""
        found = [
            Blindness(f"{name} is unavailable", since)
            for name, since in self._down_since.items()
            if not self.is_up(name)
        ]
        # An outage stalls every partition, and is the better thing to name.
        if not found and (stalled := sorted(self._stalled())):
            cause = "the worker has no word from its input"
            if names := [partition_name(each) for each in stalled if each != STANDBY]:
                more = f" and {len(names) - 1} more have" if names[1:] else " has"
                cause = f"partition {names[0]}{more} stalled"
            found.append(Blindness(cause, round(time.time() - self.stalled_for())))
        found += (Blindness(*each) for each in self._lacking_since.items())
        return sorted(found, key=lambda each: each.since)

    async def healthz(self) -> Page:
        if not (stalled := self._stalled()):
            return Page("ok\n")
        lines = [
            f"{partition_name(partition)}: {self._causes.get(partition, 'stalled')}\n"
            for partition in stalled
            if partition != STANDBY
        ]
        return Page(f"no progress for {self.stalled_for():.0f} s\n{''.join(lines)}", status=503)

    async def readyz(self) -> Page:
        problems = {
            f"{name} is unavailable: {cause}\n" for (name, _), cause in self._problems.items()
        }
        if not self._joined:
            problems.add("joining the consumer group\n")
        return Page("".join(sorted(problems)), status=503) if problems else Page("ok\n")
