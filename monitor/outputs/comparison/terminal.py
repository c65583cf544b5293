"""A comparison for a terminal: the decision, the ranking by value, and the check for bias."""

from collections.abc import Iterable, Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from monitor.evaluation.misread import Misreading
from monitor.offline.comparison import Comparison
from monitor.offline.comparison.head_to_head import MISS, Gap, HeadToHead, ShipDecision
from monitor.offline.comparison.overall import Showing
from monitor.outputs.assessment import Level
from monitor.outputs.comparison import cautions
from monitor.outputs.comparison.bias import bias_parts
from monitor.outputs.numbers import counted, percent, points
from monitor.outputs.promises import share
from monitor.outputs.terminal.layout import spaced
from monitor.outputs.terminal.pieces import hanging, mark, plain, table

_DECISIONS: dict[ShipDecision, tuple[Level, str]] = {
    "better": ("ok", "{} is better than {}."),
    "worse": ("alert", "{} is worse than {}."),
    "undecided": ("unknown", "Undecided: these labels don't show whether {} is better than {}."),
}

_LEGEND = (
    "Value: what a request earns, from -0.5 if sure and wrong to 0.5 if sure and right. "
    "At {0}: the share of requests that the best threshold in hindsight answers, with at most {0} "
    "of those wrong."
)


def for_terminal(
    comparison: Comparison, misread: Sequence[Misreading] = (), all_bins: bool = False
) -> RenderableType:
    heading = Text.assemble(("Model comparison", "bold"), f" · {len(comparison.overall)} ranked")
    if comparison.recalibration:
        heading.append(f" · after {comparison.recalibration} recalibration")
    met = comparison.head_to_head
    return spaced(
        [
            heading,
            *(_head_to_head(met) if met else ()),
            _warnings(cautions.of_decision(comparison, misread)),
            _overall(comparison.overall),
            Text(_LEGEND.format(share(max(comparison.overall[0].automated))), "dim"),
            *bias_parts(comparison.bias, all_bins),
            _warnings(cautions.of_bias(comparison)),
        ]
    )


def _head_to_head(met: HeadToHead) -> Iterator[RenderableType]:
    new, old = met.candidate, met.against
    level, sentence = _DECISIONS[met.decision]
    said = [(mark(level), plain(sentence.format(new.entrant, old.entrant), "bold"))]
    if worse := met.worse_segments:
        text = f"It is worse in {len(worse)} of {counted(met.segments_tested, 'segment')}."
        said.append((mark("warning"), plain(text)))
    elif met.segments_tested:
        text = f"No segment is shown to be worse, of the {met.segments_tested} with enough labels."
        said.append((Text(), plain(text, "dim")))
    yield hanging(said)

    requests = f"{met.shared:,} shared requests" if new.paired else "Unpaired"
    rows = [["Value", _value(new.value), _value(old.value), *_value_gap(met.value)]]
    rows.append(["Accuracy", percent(new.accuracy), percent(old.accuracy)])
    if gap := met.accuracy:
        rows[-1] += [points(gap.difference), " to ".join(map(points, gap.interval))]
    shares = [
        (f"Automated at {share(limit)} wrong", own, old.automated[limit])
        for limit, own in new.automated.items()
    ]
    if new.abstained or old.abstained:
        shares.append(("Abstained, or no confidence", new.abstained, old.abstained))
    rows += [
        [name, percent(one), percent(other), points(one - other)] for name, one, other in shares
    ]
    made = table((requests, "", "", "Change", f"{1 - MISS:.0%} interval"), rows)
    for column, each in zip(made.columns[1:], (new, old), strict=False):
        column.header, column.no_wrap, column.overflow = plain(str(each.entrant)), False, "fold"
    made.columns[0].no_wrap = made.collapse_padding = True
    yield made

    if worse:
        yield table(
            ("Worse in", "Requests", "Accuracy", "Change in value", "Interval"),
            (
                (
                    each.name,
                    f"{each.candidate.requests:,}",
                    f"{percent(each.against.accuracy)} to {percent(each.candidate.accuracy)}",
                    *_value_gap(each.value),
                )
                for each in worse
            ),
        )


def _overall(overall: list[Showing]) -> RenderableType:
    abstains = any(each.abstained for each in overall)
    limits = (f"At {share(limit)}" for limit in overall[0].automated)
    made = table(
        ("Best first", "Value", "95% interval", "Accuracy", *["Abstained"] * abstains, *limits),
        (
            (
                str(each.entrant),
                _value(each.value),
                " to ".join(f"{end:z.3f}" for end in each.interval),
                *map(percent, (each.accuracy, *[each.abstained] * abstains)),
                *map(percent, each.automated.values()),
            )
            for each in overall
        ),
    )
    made.collapse_padding = True
    return made


def _warnings(sentences: Iterable[str]) -> RenderableType | None:
    rows = [(mark("warning"), plain(text)) for text in sentences]
    return hanging(rows) if rows else None


def _value(value: float) -> str:
    return f"{value:z.4f}"


def _value_gap(gap: Gap) -> tuple[str, str]:
    return f"{gap.difference:+z.4f}", " to ".join(f"{end:+.4f}" for end in gap.interval)
