"""All the checks that follow a round, with what they remember of earlier rounds."""

from benchmarks.chaos.checks import windows
from benchmarks.chaos.checks.alerts import Alerts
from benchmarks.chaos.checks.copies import Copies
from benchmarks.chaos.checks.dead_letters import DeadLetters
from benchmarks.chaos.checks.doubts import Doubts
from benchmarks.chaos.checks.drift import DriftIntake
from benchmarks.chaos.checks.escalations import Escalations
from benchmarks.chaos.checks.places import Places
from benchmarks.chaos.settings import QUEUE

#: A worker that is killed while it sends an alert holds it up for 90 seconds.
_PATIENCE = 100


class Inspection:
    def __init__(self, ledger):
        self.ledger = ledger
        self.copies = Copies()
        self.places = Places(ledger.settings["queues"][QUEUE])
        self.escalations = Escalations(ledger, self.copies, self.places)
        self.doubts = Doubts(ledger)
        self.dead_letters = DeadLetters(self.copies)
        self.alerts = Alerts()
        self.drift = DriftIntake(ledger)

    def problems(self, outputs, traffic, fault, checkpoints, rows=(), patience=_PATIENCE):
        """Call it once the workers have caught up. `rows` are the round's predictions."""
        self.copies.checkpoints, self.copies.interruptions = checkpoints, fault.interruptions
        found = list(self.escalations.check(outputs.new("escalations"), rows, traffic.places))
        found += self.doubts.check(outputs, self.escalations.in_flight)
        found += self.dead_letters.check(outputs.new("dead_letters"), traffic.bad)
        total = outputs.report()
        found += self.places.check(total)
        found += windows.check(self.ledger, outputs, total)
        found += self.drift.check(outputs, fault)
        found += self.alerts.check(outputs, total, fault, 0 if found else patience)
        return found
