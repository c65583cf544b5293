"""All the rows, and their sums by minute. Only rows that have changed are added up again."""

import math
import time
import tomllib
from collections import Counter, defaultdict

from benchmarks.chaos.model.figures import figures, terms
from benchmarks.chaos.model.row import Row


class Ledger:
    def __init__(self, config):
        self.settings = tomllib.loads(config)
        #: The rows of each request, by model.
        self.rows = {}
        self.events = dict.fromkeys(
            ("predictions", "labels", "duplicates", "conflicts", "rejected"), 0
        )
        self._labels = defaultdict(list)
        self._sums = defaultdict(Counter)
        self._changed = set()

    def add_prediction(self, event, variants=None):
        """Return the row. `variants` replaces the settings file's penalty and trusted sources."""
        rows = self.rows.setdefault(event["id"], {})
        if row := rows.get(event["model"]):
            self.events["duplicates" if row.event == event else "conflicts"] += 1
            return row
        model = self.settings["models"].get(event["model"], {})
        usual = {"penalty": model.get("routing", {}).get("penalty", 1), "trusted": ["outcome"]}
        row = Row(event, model, variants or [usual], time.time(), self._labels[event["id"]])
        rows[event["model"]] = row
        self.events["predictions"] += 1
        self._changed.add(row)
        return row

    def add_label(self, event):
        labels = self._labels[event["id"]]
        if event in labels:
            self.events["duplicates"] += 1
            return
        labels.append(event)
        self.events["labels"] += 1
        self._changed.update(self.rows.get(event["id"], {}).values())

    def add_reject(self):
        self.events["rejected"] += 1

    def add_escalation(self, row, reasons, variant):
        """Take from an escalation its reasons, and the settings of the worker that sent it."""
        row.decisions |= {tuple(reasons)}
        if len(row.variants) > 1:
            row.trusted = variant["trusted"]
        self.decide(row, reasons)

    def decide(self, row, reasons):
        row.reasons = tuple(reasons)
        self._changed.add(row)

    def recount(self, ids, model, trusted):
        """A rebuild counts a model's predictions again, under the settings then in force."""
        for id in ids:
            if row := self.rows[id].get(model):
                row.trusted = trusted
                self._changed.add(row)

    def waiting_labels(self):
        return sum(len(labels) for id, labels in self._labels.items() if id not in self.rows)

    def minutes(self):
        """The start of every minute that has a prediction."""
        self._add_up()
        return sorted({minute for _, _, minute in self._sums})

    def models(self, since=-math.inf, until=math.inf):
        """The report's `models`, for the predictions from one minute's edge to another."""
        self._add_up()
        segments = defaultdict(lambda: defaultdict(Counter))
        for (model, segment, minute), sums in self._sums.items():
            segments[model][segment].update(sums if since <= minute < until else {})
        found = {}
        for model, parts in segments.items():
            whole = Counter()
            for sums in parts.values():
                whole.update(sums)
            named = {name: figures(sums) for name, sums in parts.items() if name}
            found[model] = figures(whole) | {"segments": named}
        return found

    def _add_up(self):
        for row in self._changed:
            event = row.event
            sums = self._sums[event["model"], event.get("segment"), event["time"] // 60 * 60]
            sums.subtract(row.added)
            row.added = terms(row)
            sums.update(row.added)
        self._changed.clear()
