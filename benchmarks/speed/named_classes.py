"""Traffic whose classes have names, as the options of a multiple-choice question do."""

import random
from dataclasses import dataclass

from benchmarks.speed.traffic import CLASSES, Output, Traffic, escalates, json_fields

_OPTIONS = 4
_WORDS = ("copper", "tin", "lead", "zinc", "Paris", "Oslo", "red", "blue", "oak", "the", "of")


@dataclass(frozen=True)
class NamedTraffic(Traffic):
    """An ensemble lists its `classes`, and an LLM gives `probs` for four options by name."""

    #: Whether every request has the same names. Otherwise no name comes twice.
    fixed: bool = True

    def outputs(self):
        rng = random.Random(0)
        count = CLASSES if self.kind == "ensembles" else _OPTIONS
        for number, plain in enumerate(super().outputs()):
            if not (self.fixed and number):
                serials = range(number * count, (number + 1) * count)
                names = [f"{rng.choice(_WORDS)} {rng.choice(_WORDS)} {n:07}" for n in serials]
            if self.kind == "ensembles":
                fields = b"%b,%b" % (json_fields(classes=names), plain.fields)
                truth = names[int(plain.truth)]
            else:
                answer, *others = rng.sample(names, count)
                top = rng.uniform(0.3, 0.45) if escalates(number) else rng.uniform(0.55, 0.99)
                probs = dict.fromkeys(names, round((1 - top) / len(others), 4))
                fields = json_fields(probs=probs | {answer: round(top, 4)})
                truth = answer if plain.correct else others[0]
            yield Output(fields, b'"%b"' % truth.encode(), plain.correct)
