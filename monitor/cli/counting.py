"""Counts files in memory, for the commands that go on to work on the sums."""

from collections.abc import Callable
from typing import NamedTuple

from monitor.cli.common import fail, reading, warn_of
from monitor.cli.showing import warn_of_misread
from monitor.config import Settings
from monitor.evaluation.misread import Misreading
from monitor.events import Reject
from monitor.offline.replay import Replay
from monitor.processor import Receipt


class CountedFiles(NamedTuple):
    replay: Replay
    #: Whether the rows have times.
    timed: bool
    misread: list[Misreading]


async def count_files(
    files: list[str],
    settings: Settings,
    segment: str | None = None,
    observe: Callable[[Receipt], None] | None = None,
    watches: bool = False,
) -> CountedFiles:
    """Replay files, and warn of refused rows and misread input. Exit if no row can be read.

    Signs of misread input are sought in `segment`, if one is given. The rest is as for `Replay`.
    """

    async def send(_: object, rejects: list[Reject]) -> None:
        warn_of(rejects)

    with reading(files, settings) as batches:
        replay = Replay(
            settings, batches.timed, send, escalates=False, observe=observe, watches=watches
        )
        await replay.feed_all(batches)
    misread = await replay.misread(segment)
    warn_of_misread(misread)
    if not replay.counted:
        fail("no row could be read")
    return CountedFiles(replay, batches.timed, misread)
