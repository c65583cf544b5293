"""The pieces that terminal output is built from: safe text, marks and tables."""

from collections.abc import Iterable, Mapping, Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from monitor.outputs.assessment import Assessment, Level
from monitor.outputs.escaping import printable

_COLOURS: dict[Level, str] = {
    "alert": "red",
    "warning": "yellow",
    "unknown": "dim",
    "ok": "green",
    "note": "cyan",
}

#: Each level has its own shape, for where there is no colour.
_MARKS: dict[Level, str] = {"alert": "✗", "warning": "!", "unknown": "?", "ok": "✓", "note": "i"}


def plain(text: str, style: str = "") -> Text:
    """Wrap text that may come from users, so that markup and control codes have no effect."""
    return Text(printable(text), style)


def mark(level: Level) -> Text:
    return Text(_MARKS[level], f"bold {_COLOURS[level]}")


def sentence(found: Assessment) -> tuple[Text, Text]:
    return mark(found.level), plain(found.text, "bold red" if found.level == "alert" else "")


def table(headers: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> Table:
    """Make a table whose first column holds names, which may wrap, and the rest figures."""
    made = Table(box=None, pad_edge=False, header_style="dim")
    made.add_column(Text(headers[0], "not dim bold"), overflow="fold")
    for header in headers[1:]:
        made.add_column(header, justify="right", no_wrap=True)
    for row in rows:
        made.add_row(*(plain(cell) if isinstance(cell, str) else cell for cell in row))
    return made


def hanging(rows: Iterable[Sequence[RenderableType]], gap: int = 1) -> Table:
    """Paragraphs that wrap clear of the marks or headings to their left."""
    made = Table.grid(padding=(0, gap))
    for row in rows:
        made.add_row(*row)
    for column in made.columns:
        column.overflow = "fold"
    return made


def topics(lines_by_topic: Mapping[str, Iterable[str]]) -> Table:
    """Lines of text, each group of them beside its heading."""
    rows = (
        (Text(topic if index == 0 else "", "bold"), plain(line))
        for topic, lines in lines_by_topic.items()
        for index, line in enumerate(lines)
    )
    return hanging(rows, gap=2)
