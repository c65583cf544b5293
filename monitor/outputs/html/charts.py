"""The charts of one window's figures. Each is None where it would have nothing to show."""

import numpy as np

from monitor.config.routing import Routing
from monitor.outputs.html.formats import percent
from monitor.outputs.html.plots import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    Chart,
    Spec,
    axis,
    line,
    share_axis,
    tint,
    values,
)
from monitor.pipeline.figures import Bin, Figures
from monitor.pipeline.tables import JOINT_BINS
from monitor.stats import errors, risk
from monitor.stats.curves import risk_coverage, wilson
from monitor.stats.grid import CONFIDENCE, Cells, Floats

#: A baseline's band with fewer labels than this would only add noise to the picture.
_FEWEST_IN_BAND = 20

#: Below this share of positives, their diagram is logarithmic.
_RARE = 0.1


def reliability(figures: Figures, baseline: Cells | None, recent: Figures | None) -> Chart | None:
    if not figures.reliability:
        return None
    traces = _diagram(figures.reliability, baseline, "Measured")
    if recent:
        traces.append(_measured(recent.reliability, "Last hour", PURPLE))
    low = max(min(each.stated for each in figures.reliability) // 0.1 * 0.1, 0) - 0.02
    layout = {
        "xaxis": share_axis("Stated confidence", range=[low, 1.02], anchor="y2"),
        "yaxis": share_axis("Right", range=[-0.03, 1.03], domain=[0.24, 1]),
        "yaxis2": axis("Labels", domain=[0, 0.17], nticks=3, tickformat="~s"),
    }
    return Chart(
        "reliability",
        "Is the confidence true?",
        "Points below the diagonal are overconfident. Whiskers are 95% intervals.",
        {"data": [*traces, _counts(figures.reliability)], "layout": layout},
    )


def positives(figures: Figures, baseline: Cells | None) -> Chart | None:
    found = figures.positives
    if found is None:
        return None
    traces = _diagram(found.reliability, baseline, "Measured")
    scale: Spec = {"range": [-0.03, 1.03]}
    if found.expected < _RARE * found.labelled:
        lowest = max(min(each.stated for each in found.reliability), 1e-5) / 2
        traces[0] |= {"x": [lowest, 1], "y": [lowest, 1]}
        scale = {"type": "log", "range": [float(np.log10(lowest)), 0.05], "dtick": 1}
    layout = {
        "xaxis": share_axis("Stated probability of class 1", tickformat=".3~%", **scale),
        "yaxis": share_axis("Was class 1", tickformat=".3~%", **scale),
    }
    return Chart(
        "positives",
        "Are the scores true?",
        f"The scores add up to {found.expected:,.0f} positives, and there were {found.observed:,}.",
        {"data": traces, "layout": layout},
    )


def confidences(figures: Figures, bins: int) -> Chart | None:
    """Stands in for the reliability diagram until there are labels."""
    n = figures.shapes.stated_n
    if figures.reliability or not n.any():
        return None
    binned, upper = errors.coarsen(Cells(n, figures.shapes.stated_sum, n), bins, "fixed")
    bars = {
        "type": "bar",
        "x": values(upper - 0.5 / bins),
        "y": binned.n.round().tolist(),
        "marker": {"color": ORANGE},
        "hovertemplate": "%{y:,} predictions near %{x:.0%}<extra></extra>",
    }
    layout = {"xaxis": share_axis("Stated confidence"), "yaxis": axis("Predictions")}
    return Chart(
        "confidences",
        "How sure is it?",
        "Whether these confidences are true can be told once labels arrive.",
        {"data": [bars], "layout": layout},
    )


def coverage(figures: Figures, routing: Routing) -> Chart | None:
    graded = figures.shapes.graded
    if not figures.reliability:
        return None
    answered, wrong, confidence = risk_coverage(graded)
    _, promised, _ = risk_coverage(graded._replace(hits=graded.stated))
    hover = "%{x:.1%} answered, down to confidence %{customdata:.3f}<br>%{y:.2%} wrong"
    traces = [
        line("Measured", values(answered), wrong, BLUE, customdata=values(confidence))
        | {"hovertemplate": hover + "<extra></extra>"},
        line("As stated", values(answered), promised, ORANGE, "dash", hoverinfo="skip"),
    ]
    if len(answered) < CONFIDENCE.size / 10:
        for trace in traces:
            trace["mode"] = "lines+markers"
    caption = "Errors among the answers, when only the surest requests are answered."
    passed = np.flatnonzero(risk.should_answer(confidence, routing.penalty, routing.margin))
    if len(passed) and routing.confidence == "stated":
        x, y = answered[passed[-1:]], wrong[passed[-1:]]
        marker = {"size": 12, "symbol": "diamond", "color": GREEN}
        name = f"Threshold at λ = {routing.penalty:g}"
        traces.append(line(name, values(x), y, GREEN, mode="markers", marker=marker))
        caption += f" The threshold alone passes {percent(x[0])}, with {percent(y[0])} wrong."
    layout = {
        "xaxis": share_axis("Coverage: share answered", range=[0, 1.03]),
        "yaxis": share_axis("Risk: share wrong", rangemode="tozero"),
    }
    title = "What does holding back buy?"
    return Chart("coverage", title, caption, {"data": traces, "layout": layout})


def utility(figures: Figures) -> Chart | None:
    rows = figures.penalties
    if not figures.reliability or rows[0].utility_stated is None:
        return None
    x = [f"{row.penalty:g}" for row in rows]
    lines = (
        ("Always answer", GREY, [(row.utility_always_answer, 0) for row in rows]),
        ("Route on stated", ORANGE, [(r.utility_stated, r.escalated_stated) for r in rows]),
        ("On calibrated", BLUE, [(r.utility_calibrated, r.escalated_calibrated) for r in rows]),
    )
    hover = "%{y:.3f}, with %{customdata:.1%} escalated"
    traces, lowest = [], 0.0
    for name, colour, pairs in lines:
        earned, held = np.array(pairs, dtype=np.float64).T
        lowest = min(lowest, float(earned.min()))
        traces.append(
            line(name, x, earned, colour, mode="lines+markers")
            | {"customdata": values(held), "hovertemplate": hover}
        )
    layout = {
        "xaxis": axis("λ: the cost of a wrong answer", type="category"),
        "yaxis": axis("Utility per request", range=[max(lowest, -1) - 0.1, 1.05], zeroline=True),
        "hovermode": "x unified",
    }
    return Chart(
        "utility",
        "Does routing pay?",
        "A right answer earns 1, a wrong one −λ and an escalation 0. The axis stops at −1.",
        {"data": traces, "layout": layout},
    )


def disagreement(figures: Figures, routing: Routing) -> Chart | None:
    joint, diagnoses = figures.shapes.joint, figures.uncertainty.diagnoses
    if not diagnoses or not joint.any():
        return None
    centres = values((np.arange(JOINT_BINS) + 0.5) / JOINT_BINS)
    # Most requests share one cell, so the colour is logarithmic.
    depth = np.log10(np.where(joint > 0, joint, np.nan))
    decades = range(int(np.nanmax(depth)) + 1)
    heatmap = {
        "type": "heatmap",
        "x": centres,
        "y": centres,
        "z": [values(row) for row in depth],
        "customdata": joint.round().tolist(),
        "zmin": 0,
        "zmax": max(float(np.nanmax(depth)), 1),
        "xgap": 2,
        "ygap": 2,
        "colorscale": [[0, tint(BLUE, 0.12)], [1, tint(BLUE, 1)]],
        "colorbar": {"tickvals": list(decades), "ticktext": [f"{10**d:,}" for d in decades]},
        "hoverongaps": False,
        "hovertemplate": "%{customdata:,} requests<extra></extra>",
    }
    limit = [routing.max_disagreement] * 2
    traces = [heatmap, line("Disagreement limit", [0, 1], limit, ORANGE, "dash", showlegend=True)]
    layout = {
        "xaxis": axis("Entropy, as a share of the most possible", range=[0, 1], showgrid=False),
        "yaxis": axis("Disagreement", range=[0, 1], showgrid=False),
    }
    shares = ", ".join(f"{percent(share)} {name}" for name, share in diagnoses.items() if share)
    return Chart(
        "disagreement",
        "Do the members agree?",
        f"Requests by disagreement and entropy: {shares}.",
        {"data": traces, "layout": layout},
    )


def _diagram(bins: list[Bin], baseline: Cells | None, name: str) -> list[Spec]:
    traces = [line("", [0, 1], [0, 1], GREY, "dot", showlegend=False, hoverinfo="skip")]
    if baseline is not None and (used := baseline.n >= _FEWEST_IN_BAND).any():
        n, stated, hits = (column[used] for column in baseline)
        traces.append(line("Baseline", values(stated / n), hits / n, GREEN, "dash"))
    return [*traces, _measured(bins, name, BLUE)]


def _measured(bins: list[Bin], name: str, colour: str) -> Spec:
    n, stated, observed = _columns(bins)
    low, high = wilson(observed, n)
    whiskers = {
        "array": values(high - observed),
        "arrayminus": values(observed - low),
        "color": tint(colour, 0.45),
        "thickness": 1.5,
        "width": 0,
    }
    return line(name, values(stated), observed, colour, mode="lines+markers") | {
        "error_y": whiskers,
        "customdata": list(zip(n.tolist(), values(low), values(high), strict=True)),
        "hovertemplate": "Stated %{x:.2%}, measured %{y:.2%}<br>95%: %{customdata[1]:.1%} to "
        "%{customdata[2]:.1%}, over %{customdata[0]:,} labels<extra></extra>",
    }


def _counts(bins: list[Bin]) -> Spec:
    return {
        "type": "bar",
        "yaxis": "y2",
        "x": values([(each.lower + each.upper) / 2 for each in bins]),
        "y": [each.count for each in bins],
        "width": values([(each.upper - each.lower) * 0.9 for each in bins]),
        "marker": {"color": tint(GREY, 0.6)},
        "showlegend": False,
        "hovertemplate": "%{y:,} labels<extra></extra>",
    }


def _columns(bins: list[Bin]) -> Floats:
    return np.array([(each.count, each.stated, each.observed) for each in bins]).T
