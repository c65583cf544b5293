"""The truthful errors of a comparison, for a terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from monitor.offline.comparison.bias import Agreement, BiasCheck, Ranking, Standing
from monitor.offline.comparison.entrants import Entrant
from monitor.outputs.numbers import NONE, percent, times, tiny
from monitor.outputs.terminal.pieces import table

#: The bin count that is shown unless all are asked for.
_USUAL_BINS = 20

_LEGEND = (
    "Error: the truthful calibration error; lower is better. Floors: the error over what it "
    "averages when every confidence is true; * marks where bias dominates. "
    "Could be: the ranks that the intervals allow."
)


def bias_parts(bias: BiasCheck, all_bins: bool) -> Iterator[RenderableType]:
    fewest, most = bias.label_counts()
    labels = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    yield Text.assemble(
        ("Check for bias", "bold"), f" · {labels} labels each · {bias.binning} bins"
    )
    yield from (_ranking(each) for each in bias.rankings if all_bins or each.bins == _USUAL_BINS)
    yield Text(_LEGEND + ("" if all_bins else " For other bin counts: --all-bins"), "dim")
    if all_bins and len(bias.rankings[0].standings) > 1:
        yield _stability(bias)


def _ranking(ranking: Ranking) -> RenderableType:
    made = table(
        (
            f"{ranking.bins:,} bins",
            "Could\nbe",
            "Error",
            "95% interval",
            "Floors",
            "ECE",
            "Accuracy",
        ),
        (
            (
                str(Entrant(each.model, each.version)),
                "–".join(map(str, dict.fromkeys(each.rank_range))),
                tiny(each.truthful_confidence),
                "–".join(map(tiny, each.interval)),
                _floors(each),
                percent(each.ece),
                percent(each.accuracy),
            )
            for each in ranking.standings
        ),
    )
    made.collapse_padding = True
    return made


def _floors(standing: Standing) -> str:
    floor = standing.noise_floor
    ratio = times(standing.truthful_confidence / floor) if floor else NONE
    return ("*" if standing.bias_dominates else "") + ratio


def _stability(bias: BiasCheck) -> RenderableType:
    def row(name: str, agreement: Agreement) -> list[str]:
        both = agreement.truthful_confidence, agreement.ece
        return [name, *(NONE if rho is None else f"{rho:z.2f}" for rho in both)]

    rows = [
        row("{:,} bins and {:,} bins".format(*pair.bins), pair.agreement) for pair in bias.stability
    ]
    rows += [
        row(f"{ranking.bins:,} bins and the error rate", ranking.against_error_rate)
        for ranking in bias.rankings
    ]
    return Group(
        table(("Rank correlation between", "Truthful", "ECE"), rows),
        Text("1 is the same order, 0 an unrelated one, and -1 the reverse.", "dim"),
    )
