"""Numbers as the terminal and the page write them."""

from monitor.config.base import DAY, HOUR, MINUTE
from monitor.evaluation.figures import CalibrationFigures

#: Stands for a figure that is unknown.
NONE = "–"


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def percent(share: float | None) -> str:
    """Format a share as a percentage. Only exactly 0 and 1 are shown as 0% and 100%."""
    if share is None:
        return NONE
    if share in (0, 1):
        return f"{share:.0%}"
    if share < 0.001:
        return f"{share * 100:.2g}%" if share >= 1e-6 else "<0.0001%"
    return f"{share:.1%}" if share < 0.9995 else ">99.9%"


def signed(value: float | None) -> str:
    return NONE if value is None else f"{value:+z.3f}"


def points(gap: float | None) -> str:
    return NONE if gap is None else f"{gap * 100:+z.1f}"


def tiny(value: float | None) -> str:
    return NONE if value is None else f"{value:.1e}".replace("e-0", "e-").removesuffix("e+00")


def over_floor(calibration: CalibrationFigures) -> str:
    """Format the truthful calibration error as a multiple of its noise floor."""
    error, floor = calibration.truthful_confidence, calibration.noise_floor
    return times(error / floor) if error is not None and floor else NONE


def times(ratio: float) -> str:
    return f"{ratio:.1f}×" if ratio < 100 else f"{ratio:,.0f}×"


def span(seconds: float) -> str:
    for unit, length in (("d", DAY), ("h", HOUR), ("min", MINUTE)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"
