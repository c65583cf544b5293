"""The live part of the demo's screen."""

from collections import deque

from rich.console import RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from monitor.config.base import MINUTE
from monitor.demo.models import MODELS, PARCELS, SUPPORT
from monitor.drift.baselines import CALIBRATION, ERROR_RATE
from monitor.evaluation.figures import Figures
from monitor.evaluation.snapshot import Snapshot
from monitor.outputs.numbers import percent
from monitor.outputs.terminal.layout import spaced
from monitor.outputs.terminal.pieces import mark, table
from monitor.outputs.verdict import doubts

_WINDOW = "5m"
_BLOCKS = "▁▂▃▄▅▆▇█"
#: A trend has a block for each minute.
_TREND_MINUTES = 40


class Trend:
    def __init__(self, title: str, top: float) -> None:
        self._title, self._top = title, top
        self._values: deque[float] = deque(maxlen=_TREND_MINUTES)
        self._minute = 0

    def note(self, time: float, value: float | None) -> None:
        minute = int(time // MINUTE)
        if self._values:
            self._values.extend([self._values[-1]] * min(minute - self._minute, _TREND_MINUTES))
            self._values.pop()
        self._values.append(value or 0)
        self._minute = minute

    def row(self) -> tuple[str, Text, str]:
        last = len(_BLOCKS) - 1
        heights = (min(max(round(value / self._top * last), 0), last) for value in self._values)
        line = "".join(_BLOCKS[height] for height in heights).ljust(_TREND_MINUTES)
        return self._title, Text(line, "cyan"), percent(max(self._values[-1], 0))


class Board:
    def __init__(self) -> None:
        self._overconfidence = Trend(f"{SUPPORT.name} overconfidence", top=0.16)
        self._disagreement = Trend(f"{PARCELS.name} disagreement", top=0.14)

    def show(self, snapshot: Snapshot) -> RenderableType:
        support, parcels = (_recent(snapshot, model.name) for model in (SUPPORT, PARCELS))
        self._overconfidence.note(snapshot.time, support.calibration.overconfidence)
        self._disagreement.note(snapshot.time, parcels.uncertainty.disagreement)
        trends = Table.grid(padding=(0, 2))
        for row in (self._overconfidence.row(), self._disagreement.row(), _queue(snapshot)):
            trends.add_row(*row)
        trends.columns[-1].justify = "right"
        return spaced([_models(snapshot), trends])


def _recent(snapshot: Snapshot, model: str) -> Figures:
    return snapshot.models[model].whole.windows[_WINDOW]


def _models(snapshot: Snapshot) -> Table:
    rows = []
    for model in MODELS:
        figures = _recent(snapshot, model.name)
        rows.append(
            (
                model.name,
                percent(figures.answered.coverage),
                percent(figures.answered.error),
                percent(figures.mean_confidence),
                percent(figures.accuracy),
                _state(snapshot, model.name),
            )
        )
    headers = ("Last 5 min", "Answered", "Wrong", "Confidence", "Accuracy", "Drift".ljust(22))
    made = table(headers, rows)
    made.columns[-1].justify = "left"
    return made


def _state(snapshot: Snapshot, model: str) -> Text:
    drift = snapshot.drift.models.get(model)
    baseline = drift.baselines.get((None, CALIBRATION)) if drift else None
    if drift is None or baseline is None or not baseline.complete:
        progress = int(baseline.progress * 100) if baseline else 0
        return mark("unknown") + Text(f" learning, {progress}%", "dim")
    kinds = {check.kind for check in drift.drifted}
    if CALIBRATION in kinds:
        return Text.assemble(mark("alert"), (" calibration drifted", "bold red"))
    if ERROR_RATE in kinds:
        return Text.assemble(mark("alert"), (" too many errors", "bold red"))
    if kinds:
        return Text.assemble(mark("warning"), (" traffic changed", "yellow"))
    if doubts(snapshot, model):
        return Text.assemble(mark("warning"), (" figures in doubt", "yellow"))
    evidence = max(check.evidence for check in drift.checks)
    return Text.assemble(mark("ok"), " steady", (f", evidence {evidence:.1f}", "dim"))


def _queue(snapshot: Snapshot) -> tuple[str, ProgressBar, str]:
    (queue,) = snapshot.queues.values()
    used = queue.reviews + queue.audits
    bar = ProgressBar(queue.budget, used, _TREND_MINUTES, complete_style="cyan")
    return "This hour's review budget", bar, percent(used / queue.budget)
