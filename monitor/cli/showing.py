"""What the commands that report share: choosing what to report on, and writing the report."""

import sys
from pathlib import Path

from monitor.cli.common import fail, warn
from monitor.evaluation.misread import Misreading
from monitor.evaluation.selection import BadFilter, Selection, TypedFilters
from monitor.evaluation.snapshot import Snapshot
from monitor.outputs import json_report, misread, terminal
from monitor.store import Store


class Filters(TypedFilters):
    """The options that narrow a report, as the user typed them."""

    def selection(self, now: float) -> Selection:
        """Parse the options, counting durations back from `now`. Exit if one is invalid."""
        try:
            return self.parse(now, "--")
        except BadFilter as error:
            fail(str(error))


async def show(store: Store, snapshot: Snapshot, as_json: bool, html: Path | None) -> None:
    """Print the report as text or JSON, and also write it as HTML if a file is given."""
    if not snapshot.models and snapshot.selection.names:
        fail(snapshot.selection.nothing_seen())
    if html:
        # Only --html needs the chart code and its libraries, which are slow to import.
        from monitor.outputs.html import page

        try:
            html.write_text(await page(store, snapshot), encoding="utf-8")
        except OSError as error:
            fail(f"{html}: {error.strerror}")
    if as_json:
        sys.stdout.write(json_report.render(snapshot) + "\n")
    else:
        terminal.write(terminal.report(snapshot))
    warn_of_misread(snapshot.misread)


def warn_of_misread(found: list[Misreading]) -> None:
    """Say on standard error how the input is misread."""
    for each in found:
        warn(f"monitor: warning: {misread.line(each)}")
