"""Is this model's confidence still true, and if not, where and since when?"""

from typing import Any

from grafana_foundation_sdk.builders.dashboard import AnnotationQuery, Dashboard

from grafana.source.board import DATASOURCE, MODEL, SEGMENT, WINDOW, board, figure, in_sight
from grafana.source.panels import COUNT, NUMBER, PERCENT, Column, curves, graph, number, rows

_CALIBRATION = 'kind="calibration_drift"'


def build() -> Dashboard:
    return board(
        "Model",
        "Is this model's confidence still true, and if not, where and since when?",
        ["model", "segment", "window"],
        {
            "Now": _now(),
            "Calibration and drift": _calibration(),
            "Automatic answers": _answers(),
            "Uncertainty, which needs no labels": _uncertainty(),
            "Segments and versions": [_parts("segment"), _parts("version")],
            "Ensemble members, over the whole model": _members(),
        },
    ).annotations(
        [
            _alerts("Calibration alerts", _CALIBRATION, "red"),
            _alerts("Traffic warnings", 'kind!="calibration_drift"', "orange"),
        ]
    )


def _alerts(name: str, kind: str, colour: str) -> AnnotationQuery:
    """Grafana shades the stretches in which a series is above 0."""
    return (
        in_sight(AnnotationQuery())
        .name(name)
        .datasource(DATASOURCE)
        .enable(True)
        .icon_color(colour)
        .expr(figure("drift_firing", f"{MODEL}, {kind}", by="kind, segment, version"))
        .title_format("{{kind}}")
        .tag_keys("segment,version")
        .step("30s")
    )


def _now() -> list[Any]:
    return [
        number("Predictions", "Made in the window.", COUNT, figure("predictions")),
        number("Accuracy", "Over the window's labelled requests.", PERCENT, figure("accuracy")),
        number(
            "Overconfidence",
            "Mean confidence less accuracy. Under 0 is underconfident.",
            PERCENT,
            figure("overconfidence"),
        ),
        number("Escalated", "Share held back.", PERCENT, figure("escalation_ratio")),
        number(
            "Calibration evidence",
            "Evidence that calibration has left its baseline. It fires at 1.",
            NUMBER,
            figure("drift_evidence", f"{SEGMENT}, {_CALIBRATION}"),
            {0.7: "orange", 1: "red"},
        ),
        number(
            "Baseline learnt",
            "Under 100%, calibration drift cannot fire yet.",
            PERCENT,
            figure("baseline_progress_ratio", f"{SEGMENT}, {_CALIBRATION}"),
            {0: "blue", 1: "green"},
        ),
    ]


def _calibration() -> list[Any]:
    def by_bin(name: str) -> str:
        value, labels = (figure(f"bin_{each}", MODEL, by="bin") for each in (name, "labelled"))
        return f"{value} and {labels} >= 10"

    return [
        graph(
            "Drift evidence",
            "Each test fires at 1. Shaded stretches are the model's alerts, in any segment.",
            NUMBER,
            {"{{kind}} {{version}}": figure("drift_evidence", SEGMENT, by="kind, version")},
            limit=1,
        ),
        graph(
            "Expected and measured accuracy",
            "Expected is what the baseline curve makes of the confidences, and needs no labels. "
            "If both fall, traffic got harder. If measured falls alone, calibration broke. "
            "The usual range, within which nothing pages, is shown for a whole model.",
            PERCENT,
            {
                "Measured": figure("accuracy"),
                "Expected": figure("expected_accuracy"),
                "Mean confidence": figure("mean_confidence"),
                "Lowest usual": figure("usual_accuracy_low"),
                "Highest usual": figure("usual_accuracy_high"),
            },
            dashed=["Expected", "Lowest usual", "Highest usual"],
        ),
        graph(
            "Truthful error and its floor",
            "The floor is what a perfectly calibrated model averages on as many labels. "
            "Only an error that stays well above it means anything.",
            "sci",
            {"Error": figure("truthful_confidence_error"), "Floor": figure("noise_floor")},
            dashed=["Floor"],
        ),
        graph(
            "Truthful drift and its floor",
            "Squared distance from the baseline curve, and what it averages when nothing changed.",
            "sci",
            {"Drift": figure("truthful_drift"), "Floor": figure("truthful_drift_floor")},
            dashed=["Floor"],
        ),
        curves(
            "Reliability, whole model, 24 h",
            "Accuracy against stated confidence, in bins with at least 10 labels. "
            "Below the baseline, the model is more overconfident than it was.",
            PERCENT,
            {
                "Confidence": by_bin("confidence"),
                "Accuracy": by_bin("accuracy"),
                "Baseline": by_bin("baseline_accuracy"),
                "Perfect": by_bin("confidence"),
            },
            dashed=["Perfect"],
        ),
        graph(
            "Label coverage",
            "Share of the window's predictions that have a trusted label. "
            "Labels come late, so a short window has fewer.",
            PERCENT,
            {"Coverage": figure("label_coverage_ratio")},
        ).min(0),
        graph(
            "Positives, in a binary task",
            "Labelled requests of class 1, and as many as the scores add up to. "
            "For a rare event, this moves where accuracy doesn't.",
            COUNT,
            {"Observed": figure("positives_observed"), "Expected": figure("positives_expected")},
            dashed=["Expected"],
            span=24,
        ),
    ]


def _answers() -> list[Any]:
    # A segment shares the model's promise, unless it has settings of its own.
    promised = " or ".join(
        figure("promise_max_error_ratio", where) for where in (SEGMENT, f'{MODEL}, segment=""')
    )
    return [
        graph(
            "Error rate and its promise",
            "Share of automatic answers that were wrong, with its 95% interval. "
            "The promise is shown where routing.max_error is set.",
            PERCENT,
            {
                "Wrong": figure("answered_error_ratio"),
                "Lowest likely": figure("answered_error_low_ratio"),
                "Highest likely": figure("answered_error_high_ratio"),
                "Promised": promised,
            },
            dashed=["Promised"],
        ).min(0),
        graph(
            "Share answered",
            "Under a promise, it falls to 0 while no threshold is known to be safe.",
            PERCENT,
            {"Answered": figure("answered_ratio")},
        ).min(0),
    ]


def _uncertainty() -> list[Any]:
    return [
        graph(
            "Disagreement",
            "Mean share of members outside the most common answer, and the share of requests "
            "with disagreement over 0.2 or variance over 0.05.",
            PERCENT,
            {"Disagreement": figure("disagreement"), "Uncertain": figure("uncertain_ratio")},
            span=8,
        ),
        graph(
            "Entropy, in nats",
            "Mutual information is the part of entropy that comes from the members differing.",
            NUMBER,
            {
                "Entropy": figure("entropy_nats"),
                "Mutual information": figure("mutual_information_nats"),
            },
            span=8,
        ),
        graph(
            "Diagnosis",
            "Share of requests with each combination of low or high disagreement and entropy.",
            PERCENT,
            {"{{diagnosis}}": figure("diagnosis_ratio", by="diagnosis")},
            span=8,
        ),
    ]


def _parts(label: str) -> Any:
    named = f'{MODEL}, {label}!=""'

    def each(name: str) -> str:
        return figure(name, f"{named}, {WINDOW}", by=label)

    evidence = figure("drift_evidence", f"{named}, {_CALIBRATION}", by=label)
    return rows(
        f"By {label}",
        f"Each {label}, with the most evidence of calibration drift first.",
        {
            "Evidence": Column(evidence, NUMBER, {0.7: "orange", 1: "red"}),
            "Predictions": Column(each("predictions"), COUNT),
            "Accuracy": Column(each("accuracy"), PERCENT),
            "Overconfidence": Column(each("overconfidence"), PERCENT),
            "Escalated": Column(each("escalation_ratio"), PERCENT),
        },
        worst="Evidence",
        span=12,
    )


def _members() -> list[Any]:
    def members(title: str, description: str, unit: str, name: str) -> Any:
        query = figure(f"member_{name}", f"{MODEL}, {WINDOW}", by="member")
        return graph(title, description, unit, {"{{member}}": query}, span=6)

    return [
        members("Missing", "Share of requests that it failed to answer.", PERCENT, "missing_ratio"),
        members("Dissent", "Share of its answers that were outvoted.", PERCENT, "dissent_ratio"),
        members(
            "Mean score", "Top probability, or that of class 1 if binary.", NUMBER, "score_mean"
        ),
        members("Spread of scores", "Standard deviation. 0 is stuck.", NUMBER, "score_deviation"),
    ]
