"""Only the broken model raises an alert, and the topic and the report tell the same story."""

import json
import time

from benchmarks.chaos.checks.problems import Problem
from benchmarks.chaos.settings import BROKEN

_DUE = {
    "model": BROKEN,
    "kind": "calibration_drift",
    "severity": "critical",
    "state": "firing",
    "direction": "overconfident",
}
#: Models that have enough labels to complete a baseline in any run.
_LEARNERS = ("llm", "ensemble")


class Alerts:
    def __init__(self):
        self.sent = []

    def check(self, outputs, report, fault, patience):
        """Drift is tested a little after counting, so this waits for what is still to come."""
        known, deadline = len(self.sent), time.monotonic() + patience
        while True:
            self.sent += [json.loads(record.value) for record in outputs.new("alerts")]
            new = self.sent[known:]
            awaited = list(self._awaited(report, new, fault))
            false = [e for e in (*new, *report["alerts"]) if not _DUE.items() <= e.items()]
            if false or not awaited or time.monotonic() > deadline:
                break
            time.sleep(0.3)
            report = outputs.report()
        yield from (Problem("false alerts", str(event)) for event in false)
        yield from (Problem("alerts", line) for line in awaited)
        # The alert fires once, and again only when Redis has forgotten it.
        if len(new) > (not known or 0 in fault.forgets) + fault.interruptions:
            yield Problem("alerts", f"{len(new)} were sent in one round")

    def _awaited(self, report, new, fault):
        if len(report["alerts"]) != 1:
            yield f"the report has {len(report['alerts'])}, where {BROKEN} should have one"
        yield from (f"not on the topic: {e}" for e in report["alerts"] if e not in self.sent)
        if 0 not in fault.forgets:
            yield from (f"not in the report: {e}" for e in new if e not in report["alerts"])
        for name, model in report["models"].items():
            checks = model["drift"]["checks"]
            states = {check["state"] for check in checks}
            if ("firing" in states) != (name == BROKEN):
                yield f"the checks of {name} are {checks}"
            if name in _LEARNERS and states != {"ok"}:
                yield f"{name} has not completed its baselines, so it could not alert: {checks}"
