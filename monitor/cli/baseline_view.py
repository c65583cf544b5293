"""The tables that `monitor baseline` prints."""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from monitor.drift import wording
from monitor.drift.baselines import CALIBRATION, Baseline, BaselineKey, CalibrationBaseline
from monitor.drift.state import DriftState
from monitor.drift.status import BaselineStatus, ModelDrift
from monitor.outputs.dates import moment
from monitor.outputs.escaping import printable
from monitor.outputs.responses import acknowledgement
from monitor.stats.drift_curve import CONFIDENCE_BANDS, POSITIVE_BANDS, Bands
from monitor.stats.grid import Cells

_NUMERIC = {"Size", "Labels", "Stated", "Right", "Positive", "Accuracy was", "Becomes"}


def print_baselines(name: str, model: ModelDrift, curve: bool) -> None:
    console = Console()
    console.print(Text(printable(name), style="bold"))
    console.print(_table(["Segment", "Signal", "State", "Size", "Since (UTC)"], _listing(model)))
    whole = model.baselines.get((None, CALIBRATION))
    if curve and whole and whole.curve:
        bands = _bands(whole.curve, CONFIDENCE_BANDS)
        console.print(_table(["Confidence", "Labels", "Stated", "Right"], bands))
    if curve and whole and whole.positive_curve:
        bands = _bands(whole.positive_curve, POSITIVE_BANDS)
        console.print(_table(["Score", "Labels", "Stated", "Positive"], bands))
    for alert in model.firing:
        said = f"Firing: {alert['message']} Its id is {alert['alert_id']}. {acknowledgement(alert)}"
        console.print(Text(printable(said.rstrip())))


def print_change(state: DriftState) -> None:
    """Show the change of baselines that was just made to a state, and the alerts that it ends."""
    assert state.replaced is not None
    console, rows = Console(), []
    for key in sorted(state.replaced.baselines, key=_in_order):
        new = state.baselines[key]
        size = f"{new.n:,.0f}{'' if new.complete else ', learning'}"
        accuracies = _accuracy(state.replaced.baselines[key]), _accuracy(new)
        rows.append([*_names(key), _moment(new.since), size, *accuracies])
    headings = ["Segment", "Signal", "Data since (UTC)", "Size", "Accuracy was", "Becomes"]
    console.print(_table(headings, rows))
    for event in state.unsent:
        if event.time >= state.replaced.time:
            alert = event.decode()
            console.print(Text(printable(f"This ends the alert: {wording.change(alert)}.")))


def _accuracy(baseline: Baseline | None) -> str:
    if not isinstance(baseline, CalibrationBaseline) or not baseline.n:
        return ""
    return f"{baseline.confidence.hits.sum() / baseline.n:.1%}"


def _in_order(key: BaselineKey) -> tuple[str, str]:
    return key[0] or "", key[1]


def _names(key: BaselineKey) -> tuple[str, str]:
    return "(all)" if key[0] is None else key[0], key[1].removesuffix("_drift")


def _moment(time: float | None) -> str:
    return moment(time) if time else ""


def _listing(model: ModelDrift) -> Iterator[list[str]]:
    for key in sorted(model.baselines, key=_in_order):
        each = model.baselines[key]
        yield [*_names(key), _state(each), f"{each.size:,}", _moment(each.since)]


def _state(baseline: BaselineStatus) -> str:
    state = baseline.source if baseline.complete else f"learning, {int(baseline.progress * 100)}%"
    if baseline.stalled:
        state += ", stalled"
    if baseline.version is not None:
        return f"{state} (version {baseline.version})"
    return f"{state} (after Redis lost state)" if baseline.relearnt else state


def _bands(cells: Cells, bands: Bands) -> Iterator[list[str]]:
    for low, high, n, stated, hits in zip(bands.low, bands.high, *cells, strict=True):
        if n > 0:
            yield [f"{low:g} to {high:g}", f"{n:,.0f}", f"{stated / n:.2%}", f"{hits / n:.2%}"]


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    for heading in headings:
        table.add_column(
            heading, justify="right" if heading in _NUMERIC else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table
