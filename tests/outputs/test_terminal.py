import io
import json
import os
import re
import subprocess

import pytest
from rich.cells import cell_len
from rich.console import Console

from monitor.evaluation.evaluator import Selection
from monitor.evaluation.windows import Window
from monitor.outputs.numbers import percent
from monitor.outputs.terminal import report
from tests.outputs.recorded import START, ensemble, snapshot_of, stated
from tests.services.deployment import MONITOR

HOSTILE = "[red]:fire:[/]\x1b[2J\n\u202e"
ESCAPED = r"[red]:fire:[/]\x1b[2J\n\u202e"


def shown(snapshot, width=80):
    console = Console(file=io.StringIO(), width=width)
    console.print(report(snapshot))
    return console.file.getvalue()


def row(text, first):
    """The cells of the first line that begins with `first`."""
    line = next(line for line in text.splitlines() if line.startswith(first))
    return re.split(r" {2,}", line.strip())


def drifting(**names):
    """Calibrated, then 30 points overconfident, then calibrated again."""
    return [
        event
        for step, (n, gap) in enumerate([(1_200, 0), (600, 0.3), (3_600, 0)])
        for event in stated(n, gap=gap, start=START + 600 * step, **names)
    ]


@pytest.fixture(scope="module")
def full():
    unsure = stated(40, labelled=False, seed=5, penalty=100, segment="en", version="v1")
    review = {"correct": False, "source": "review"}
    return snapshot_of(
        [
            *stated(600, segment="en", version="v1"),
            *stated(400, gap=0.2, segment="de", version="v2", seed=1, decision="answer"),
            *unsure,
            *({"id": e["id"], "time": e["time"] + 180, **review} for e in unsure),
            *ensemble(600, seed=2),
        ],
        queues={"default": {"reviews_per_hour": 10_000}},
    )


@pytest.mark.parametrize("width", [80, 120])
def test_the_report_fits_and_no_figure_is_cut_short(full, width):
    text = shown(full, width)
    assert max(map(cell_len, text.splitlines())) <= width
    assert "…" not in text


def test_the_tables_hold_the_snapshots_figures(full):
    text, llm = shown(full), full.models["llm"]
    de = llm.segments["de"].figures
    cells = row(shown(full, 110), "de")
    assert cells[:6] == ["de", "!", "400", "400", "100%", f"{de.answered.error:.1%}"]
    assert cells[7] == f"{de.accuracy:.1%}"
    assert [float(cell) for cell in cells[9:]] == pytest.approx(
        [de.calibration.truthful_confidence, de.calibration.noise_floor], rel=0.05
    )
    assert (row(text, "v1")[1], row(text, "v2")[1]) == ("✓", "!")
    assert row(text, "low confidence") == ["low confidence", "40", "100%", "3 min"]
    at_ten = llm.whole.figures.penalties[4]
    assert row(text, "λ = 10")[6] == f"{at_ten.utility_stated:+.3f}"
    assert row(text, "λ = 1 ")[2] == f"{llm.whole.figures.penalties[2].error_stated:.1%}"
    vision = full.models["vision"].whole.figures
    assert f"{vision.positives.observed} observed" in text
    assert row(text, "yes")[1] == str(vision.classes[1].labelled)
    assert row(text, "b ")[2] == f"{vision.members[1].dissent_rate:.1%}"


def test_many_models_get_a_row_and_a_verdict_each_the_worst_first():
    events = [e for i in range(10) for e in stated(150, f"model-{i}", gap=0.3 * (i == 7), seed=i)]
    text = shown(snapshot_of(events), 120)
    assert len(text.splitlines()) < 2 * 10 + 25
    assert row(text, "model-")[:2] == ["model-7", "!"]
    assert "--model NAME" in text
    assert text.count("baseline.min_duration") == 1


def test_long_tables_keep_their_worst_rows():
    events = [
        e for i in range(15) for e in stated(60, gap=0.5 * (i == 14), seed=i, segment=f"s{i}")
    ]
    text = shown(snapshot_of(events))
    assert len(re.findall(r"^s\d+ ", text, re.MULTILINE)) == 12
    assert row(text, "s14")[1] == "!"
    assert "and 3 more" in text


def test_alerts_are_shown_firing_and_then_resolved():
    events, settings = drifting(), {"baseline": {"size": 1_000, "min_duration": 0}}
    during = shown(snapshot_of(events[:1_800], **settings))
    assert "✗ Calibration has drifted" in during
    assert "Firing since 2026-01-01 00:1" in during
    after = shown(snapshot_of(events, **settings))
    assert "Firing" not in after
    assert re.search(
        r"Fired 2026-01-01 00:1\d, resolved 2026-01-01 00:[34]\d UTC: recovered", after
    )


def test_users_text_is_neither_markup_nor_control_codes():
    names = {"model": HOSTILE, "segment": HOSTILE, "version": HOSTILE}
    events = drifting(**names)[:1_800] + ensemble(
        100, classes=(HOSTILE, "b", "c"), member_names=[HOSTILE, "b", "c"], seed=1
    )
    text = shown(snapshot_of(events, baseline={"size": 1_000, "min_duration": 0}), 400)
    assert text.replace("\n", "").isprintable()
    assert text.count("[red]") == text.count(ESCAPED) >= 8


def test_nothing_and_an_empty_window_are_reported_as_such():
    assert "No predictions have been counted yet." in shown(snapshot_of([]))
    before = Selection("range", Window(since=START - 600, until=START - 300))
    text = shown(snapshot_of(stated(50), before))
    assert "2025-12-31 23:50 to 2025-12-31 23:55 UTC" in text
    assert "0 predictions, 0 labelled" in text


def test_only_all_or_nothing_reads_as_all_or_nothing():
    shares = (0, 0.00021, 0.85, 0.99996, 1)
    assert [percent(share) for share in shares] == ["0%", "0.021%", "85.0%", ">99.9%", "100%"]


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_piped_output_is_plain_text(encoding):
    done = subprocess.run(
        [MONITOR, "replay", "-"],
        input="".join(json.dumps(event) + "\n" for event in stated(200, gap=0.3)),
        env={"PATH": os.environ["PATH"], "PYTHONIOENCODING": encoding},
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    assert "Overconfident by" in done.stdout
    assert "\x1b" not in done.stdout
    assert " \n" not in done.stdout
