"""The charts of one window, apart from the reliability diagrams.

Each function returns None if its chart would be empty.
"""

import numpy as np

from monitor.config.routing import RoutingSettings
from monitor.evaluation.figures import Figures
from monitor.outputs.html.plots import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    Chart,
    axis,
    line,
    share_axis,
    tint,
    values,
    well_sampled,
)
from monitor.outputs.numbers import percent
from monitor.stats import errors, risk
from monitor.stats.curves import risk_coverage
from monitor.stats.grid import Cells
from monitor.sums.tables import JOINT_BINS


def confidences(figures: Figures, bins: int) -> Chart | None:
    """Chart the distribution of confidence, to show until there are enough labels."""
    n = figures.shapes.stated_n
    if not n.any():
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
        "Whether these confidences are true can be told once enough labels arrive.",
        {"data": [bars], "layout": layout},
    )


def coverage(figures: Figures, routing: RoutingSettings) -> Chart | None:
    graded = figures.shapes.graded
    if not figures.reliability:
        return None
    answered, wrong, confidence = risk_coverage(graded)
    _, promised, _ = risk_coverage(graded._replace(hits=graded.stated))
    # Skip the first points, which rest on too few answers to be stable. Requests of equal
    # confidence are answered together, so a curve that skips none starts flat.
    used = np.flatnonzero(well_sampled(answered * graded.n.sum()))
    passed = used[risk.should_answer(confidence[used], routing.penalty, routing.margin)][-1:]
    drawn, x = used, values(answered[used])
    if used[0] == 0:
        drawn, x = np.append(0, used), [0, *x]
    hover = "%{x:.1%} answered, down to confidence %{customdata:.3f}<br>%{y:.2%} wrong"
    traces = [
        line("Measured", x, wrong[drawn], BLUE, customdata=values(confidence[drawn]))
        | {"hovertemplate": hover + "<extra></extra>"},
        line("As stated", x, promised[drawn], ORANGE, "dash", hoverinfo="skip"),
    ]
    caption = "Errors when only the surest requests are answered."
    if len(passed) and routing.confidence == "stated" and routing.max_error is None:
        share, errs = answered[passed], wrong[passed]
        marker = {"size": 12, "symbol": "diamond", "color": GREEN}
        name = f"λ = {routing.penalty:g}"
        traces.append(line(name, values(share), errs, GREEN, mode="markers", marker=marker))
        caption += f" At {name} the threshold passes {percent(share[0])} of them."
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
    x, error_rate = [f"{row.penalty:g}" for row in rows], 1 - (figures.accuracy or 0)
    lines = (
        ("No routing", GREY, [(r.utility_always_answer, 0, error_rate) for r in rows]),
        ("Stated", ORANGE, [(r.utility_stated, r.escalated_stated, r.error_stated) for r in rows]),
        (
            "Calibrated",
            BLUE,
            [(r.utility_calibrated, r.escalated_calibrated, r.error_calibrated) for r in rows],
        ),
    )
    hover = "%{y:.3f}, with %{customdata:.1%} escalated and %{text} of the rest wrong"
    traces, lowest = [], 0.0
    for name, colour, points in lines:
        earned, held, _ = np.array(points, dtype=np.float64).T
        lowest = min(lowest, float(earned.min()))
        traces.append(
            line(name, x, earned, colour, mode="lines+markers")
            | {"customdata": values(held), "hovertemplate": hover}
            | {"text": [percent(wrong) for _, _, wrong in points]}
        )
    layout = {
        "xaxis": axis("λ: the cost of a wrong answer", type="category"),
        "yaxis": axis("Utility per request", range=[max(lowest, -1) - 0.1, 1.05], zeroline=True),
        "hovermode": "x unified",
    }
    return Chart(
        "utility",
        "Does routing pay?",
        "Routing on stated or calibrated confidence. Right earns 1, wrong −λ, escalating 0.",
        {"data": traces, "layout": layout},
    )


def disagreement(figures: Figures, routing: RoutingSettings) -> Chart | None:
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
