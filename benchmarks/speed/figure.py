"""One line of a benchmark's table."""

from typing import NamedTuple


class Figure(NamedTuple):
    """`form` formats the value and its target. A figure with no target is for information."""

    name: str
    value: float
    form: str
    at_least: float | None = None
    under: float | None = None

    @property
    def missed(self):
        too_low = self.at_least is not None and not self.value >= self.at_least
        return too_low or (self.under is not None and not self.value < self.under)

    def __str__(self):
        target = ""
        if self.at_least is not None:
            target = f"at least {self.form.format(self.at_least)}"
        if self.under is not None:
            target = f"under {self.form.format(self.under)}"
        verdict = "MISSED" if self.missed else "met" if target else ""
        value = self.form.format(self.value)
        return f"  {self.name:<56}{value:>12}   {target:<18}{verdict}".rstrip()
