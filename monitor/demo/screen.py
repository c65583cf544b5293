"""Tells the demo's story line by line. On a terminal, a live board stays below the lines."""

from datetime import UTC, datetime

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.rule import Rule
from rich.text import Text

from monitor.demo.board import Board
from monitor.demo.traffic import Scene
from monitor.drift.status import Alert
from monitor.evaluation.snapshot import Snapshot
from monitor.outputs import headline, terminal
from monitor.outputs.explanations import examples
from monitor.outputs.terminal.layout import spaced
from monitor.outputs.terminal.pieces import hanging, mark, plain

_OPENING = (
    "An LLM, a vision ensemble and a fraud ensemble start answering. Labels come late, "
    "risky answers are held for review, and each model learns its baseline."
)
_NEXT_STEPS = (
    ("monitor demo --keep-going", "stay up, to see the charts and review answers"),
    ("monitor replay FILE", "the same checks on your own predictions"),
    ("monitor worker", "the service, on Kafka and Redis"),
)


class Screen:
    def __init__(self) -> None:
        self._console = Console()
        #: To be entered for as long as `update` is called.
        self.live = Live(console=self._console, auto_refresh=False, transient=True)
        self._board = Board()
        self._shown: RenderableType = ""
        self._scene: Scene | None = None
        self._firing: dict[tuple[str, bool], Alert] = {}
        self._explained: list[object] = []
        self._url, self._learning = "", True

    def open(self, url: str, speed: float, time: float) -> None:
        self._url = url
        pace = f" · simulated traffic, {speed:g} times faster than life"
        self._print(Text.assemble(("confidence-monitor demo", "bold"), pace))
        self._print(plain(f"Charts at {url}/ and metrics at {url}/metrics"))
        self._print(plain(f"Review held-back answers yourself at {url}/review"))
        self._print("")
        self.tell(time, _OPENING)

    def warn(self, text: str) -> None:
        self._print(plain(text, "yellow"))

    def tell(self, time: float, text: str, style: str = "", sign: Text | None = None) -> None:
        line = _clock(time), sign or Text("·", "dim"), plain(text, style)
        self._print(hanging([line]))

    def update(self, snapshot: Snapshot, scene: Scene | None, progress: str) -> None:
        baselines = [
            b for model in snapshot.drift.models.values() for b in model.baselines.values()
        ]
        if self._learning and baselines and all(baseline.complete for baseline in baselines):
            self._learning = False
            self.tell(snapshot.time, "Every baseline is learnt, and the drift tests are watching.")
        if scene and scene is not self._scene:
            self.tell(snapshot.time, scene.news)
        self._scene = scene
        self._announce(snapshot)
        self._shown = self._board.show(snapshot)
        title = Text.assemble(_clock(snapshot.time), (f" UTC · {progress} · {self._url}/", "dim"))
        frame = Group("", Rule(title, align="left", style="dim"), self._shown)
        self.live.update(frame, refresh=True)

    def close(self, snapshot: Snapshot) -> None:
        models = [view.whole.figures for view in snapshot.models.values()]
        reviews = [model.reviews["any"] for model in models if "any" in model.reviews]
        held = sum(model.decisions.escalated for model in models)
        reviewed = sum(each.reviewed for each in reviews)
        wrong = sum(each.reviewed * each.wrong_rate for each in reviews)
        total = (
            f"Of {snapshot.events['predictions']:,} answers, {held:,} were held back, "
            f"and reviewers found {wrong / max(reviewed, 1):.0%} of those wrong."
        )
        headlines = hanging(
            (
                (plain(name, "bold"), plain(headline.sentence(snapshot, view)))
                for name, view in snapshot.models.items()
            ),
            2,
        )
        steps = hanging(((Text(command, "bold"), Text(use)) for command, use in _NEXT_STEPS), 2)
        self._print(Group("", spaced([self._shown, headlines, Text(total), steps])))

    def _announce(self, snapshot: Snapshot) -> None:
        """A model's alerts of one severity are one piece of news, however many segments fire."""
        firing: dict[tuple[str, bool], Alert] = {}
        for alert in sorted(snapshot.drift.firing, key=_most_telling):
            firing.setdefault((alert["model"], alert["severity"] == "critical"), alert)
        for (model, critical), alert in firing.items():
            if (model, critical) not in self._firing:
                name, style = ("ALERT", "red") if critical else ("WARNING", "yellow")
                sign = mark("alert" if critical else "warning")
                self.tell(snapshot.time, f"{name}: {alert['message']}", style, sign)
            self._explain(snapshot.time, alert)
        for model, _ in sorted(self._firing.keys() - firing.keys()):
            text = f"RESOLVED: {model} is back at its baseline."
            self.tell(snapshot.time, text, "green", mark("ok"))
        self._firing = firing

    def _explain(self, time: float, alert: Alert) -> None:
        """Say where a model's change lies, whenever that is news."""
        found = alert["model"], [each["tags"] for each in alert["slices"]]
        if alert["slices"] and found not in self._explained:
            self._explained.append(found)
            said = f"CAUSE: {alert['explanation']} {examples(alert['examples'][:2])}"
            self.tell(time, said, "cyan", mark("note"))

    def _print(self, shown: RenderableType) -> None:
        if self._console.is_terminal:
            self._console.print(shown)
        else:
            terminal.write(shown)


def _most_telling(alert: Alert) -> tuple[bool, bool]:
    return alert["segment"] is None, alert["kind"] == "confidence_drift"


def _clock(time: float) -> Text:
    return Text(f"{datetime.fromtimestamp(time, UTC):%H:%M}", "dim")
