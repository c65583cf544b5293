"""Names the shift that a check has found, and follows it until it has stayed away."""

from dataclasses import dataclass

import numpy as np

from monitor.drift import alerts, firing
from monitor.drift.baselines import CALIBRATION, ERROR_RATE
from monitor.drift.comparison import Comparer
from monitor.drift.overlap import Detection
from monitor.drift.state import Check, DriftState, Scope
from monitor.drift.usual import UsualRanges
from monitor.stats.drift import FalseAlarmBudget, Weighed
from monitor.stats.drift_incident import Finding, Incident
from monitor.stats.drift_shifts import Look
from monitor.stats.grid import Bools, Floats
from monitor.stats.wobble import Wobble

#: When a change helps in one range and may harm in another, this much evidence of harm pages.
_HARMFUL = 0.5
#: With this much evidence of its own, a shift over the whole range may be named for a narrower one.
_WIDER = 0.3
#: A shift that is found soon after another has ended is a relapse, if shifts the same way have
#: this much evidence.
_RELAPSE = 0.3


@dataclass(slots=True)
class IncidentTracker:
    """One check's incident at one look, which is taken at `time`."""

    state: DriftState
    scope: Scope
    comparer: Comparer
    wobble: Wobble
    budget: FalseAlarmBudget
    bins: int
    time: float
    #: Roughly when the look's predictions were made.
    made: float

    @property
    def _check(self) -> Check:
        return self.comparer.check

    @property
    def _recent(self) -> Floats:
        assert self._check.recent is not None
        sums: Floats = self._check.recent.sum(axis=0)
        return sums

    def follow(self, sums: Floats, look: Look, weighed: Weighed) -> Detection | None:
        """Take in a look and its sums, and return any shift that needs a new alert."""
        check, incident = self._check, self._check.incident
        assert check.detector is not None
        recent, nothing_to_see = (
            np.zeros((2, *sums.shape)),
            incident is None and check.detector.calm,
        )
        if not nothing_to_see:
            recent[1] = sums
            recent += 0 if check.recent is None else check.recent
        check.recent = recent
        if incident is None:
            return self._detect(weighed) if check.detector.evidence >= 1 else None
        if (fall := self._new_fall(incident, weighed)) is not None:
            return self._detection(self._incident(fall), improved=False)
        if check.improved and incident.calm_since is None and not self._is_improvement(incident):
            return self._detection(incident, improved=False)

        if incident.calm_since is None:
            self._while_shifted(self._widen(incident, weighed), sums, look)
        elif check.detector.evidence < 1:
            self._while_calm(incident, sums, weighed)
        elif self._may_be_back(incident, weighed):
            check.incident = self._incident(weighed.likeliest(self._same_way(incident)))
            self._level_changed(sums)
            self._renew_alert(check.incident)
        else:
            return self._detect(weighed)
        return None

    def _detect(self, weighed: Weighed) -> Detection:
        """Choose the shift that describes the evidence. One that does harm comes first."""
        best = weighed.likeliest(self._seen(self.comparer.family.named))
        best = self._widest(best, weighed, _WIDER)
        improved, falls = self._is_improvement(self._incident(best)), self._falls()
        if improved and weighed.evidence(falls) >= _HARMFUL:
            return self._detection(self._incident(weighed.likeliest(falls)), improved=False)
        return self._detection(self._incident(best), improved)

    def _widest(self, shift: int, weighed: Weighed, enough: float) -> int:
        """A shift, or the same over the whole range if most of the change lies outside its own.

        A fall at every confidence often shows first among the surest answers.
        """
        family = self.comparer.family
        whole = self._seen(family.moving(*family.shifts[shift][:2])) & family.over_whole_range
        if self.comparer.kind != CALIBRATION or whole[shift] or weighed.evidence(whole) < enough:
            return shift
        wider = weighed.likeliest(whole)
        inside, everywhere = np.abs(self.comparer.review(self._recent).sums[3, [shift, wider]])
        return wider if everywhere > 2 * inside else shift

    def _widen(self, incident: Incident, weighed: Weighed) -> Incident:
        if (shift := self._widest(incident.shift, weighed, 1)) != incident.shift:
            incident = self._check.incident = self._incident(shift)
        return incident

    def _new_fall(self, incident: Incident, weighed: Weighed) -> int | None:
        """A fall in accuracy that the firing alert doesn't speak of, and so must not hide."""
        check, family = self._check, self.comparer.family
        assert check.alert is not None and check.detector is not None
        if weighed.evidence(falls := self._falls()) < 1:
            return None
        fall = weighed.likeliest(falls)
        if check.improved:
            return fall
        subject, sign, _, _ = family.shifts[incident.shift]
        if subject != "positives" or check.detector.began[fall] <= check.alert.time:
            return None
        # Surprising positives are wrong answers too, so the fall must be more than those.
        excess = self.comparer.review(self._recent).sums[3]
        explained = (sign * excess[family.moving(subject, sign)]).max()
        return fall if -excess[fall] > 1.3 * explained else None

    def _falls(self) -> Bools:
        return self._seen(self.comparer.family.moving("accuracy", -1))

    def _seen(self, shifts: Bools) -> Bools:
        """Those of some shifts whose range has had requests."""
        assert self._check.detector is not None
        seen: Bools = shifts & (self._check.detector.sums[2] > 0)
        return seen

    def _detection(self, incident: Incident, improved: bool) -> Detection:
        kind, finding, usual = self.comparer.kind, incident.finding(self.comparer.family), None
        if kind == CALIBRATION:
            ranges = UsualRanges(self.wobble, self.budget, self.comparer.settings)
            usual = ranges.over(finding.shift, finding.expected, finding.requests)
        rates = self.comparer.baseline_rates(incident.shift)
        drift = self.comparer.truthful_drift(self._recent, self.bins)
        before = rates[1] if rates else None
        return Detection(self.scope, kind, incident, finding, improved, before, usual, drift)

    def _incident(self, shift: int) -> Incident:
        detector = self._check.detector
        assert detector is not None
        began = float(detector.began[shift])
        return Incident(shift, began, detector.sums[:, shift].copy(), np.zeros(4))

    def _same_way(self, incident: Incident) -> Bools:
        """The shifts that move the same thing as an incident's in the same way, in any range."""
        family = self.comparer.family
        return self._seen(family.moving(*family.shifts[incident.shift][:2]))

    def _is_improvement(self, incident: Incident) -> bool:
        """Whether more answers are right, or the rate of positives is nearer to the scores."""
        subject, sign, _, _ = self.comparer.family.shifts[incident.shift]
        if subject != "positives":
            return subject == "accuracy" and sign > 0
        forecast, rate = self.comparer.baseline_rates(incident.shift) or (0, 0)
        return incident.corrects(self.comparer.family, rate - forecast, self.wobble)

    def _may_be_back(self, incident: Incident, weighed: Weighed) -> bool:
        return weighed.evidence(self._same_way(incident)) >= _RELAPSE

    def _while_shifted(self, incident: Incident, sums: Floats, look: Look) -> None:
        check, family = self._check, self.comparer.family
        assert check.recent is not None
        run = check.recent[1]
        if incident.has_ended(family, look, self.wobble):
            firing.forget_evidence(self.state, self.scope, self.comparer.kind)
            incident.calm_since = self.time
            self._level_changed(sums)
        elif (latest := self.comparer.review(run).sums[:, incident.shift])[0] >= alerts.RUN:
            check.recent = np.array([run, 0 * run])
            if incident.has_moved(family, latest, self.wobble):
                incident.sums = latest
                self._level_changed(run)
        self._renew_alert(incident)

    def _while_calm(self, incident: Incident, sums: Floats, weighed: Weighed) -> None:
        """Resolve the alert once a calm period has passed in which the shift really was gone."""
        check, look = self._check, self._renew_alert(incident)
        assert check.alert is not None
        if self.time < incident.calm_until(check.alert.time, self.budget.step):
            return
        family = self.comparer.family
        if incident.lingers(family, look):
            incident.calm_since = self.time
            self._level_changed(sums)
        elif incident.is_gone(family, look) and not self._may_be_back(incident, weighed):
            kind, held = self.comparer.kind, self._was_on_hold(incident)
            firing.resolve(self.state, self.scope, kind, "recovered", self.time, held)

    def _was_on_hold(self, incident: Incident) -> bool:
        """Whether a hold may have kept the faulty requests out of the labels that look calm.

        A held request isn't answered, and its review is no fair label. The kinds that need no
        labels see it like any other.
        """
        assert incident.calm_since is not None
        since = incident.calm_since - max(self.time - self.made, 0)
        overlaps = any(began < self.time and since < end for began, end in self.state.holds)
        return overlaps and self.comparer.kind in (CALIBRATION, ERROR_RATE)

    def _level_changed(self, sums: Floats) -> None:
        """Start the current figures again from these sums, and forget those before them.

        A candidate for a kind that needs no labels is a range, and keeps all that it has seen.
        """
        self._check.recent, self._check.reference = np.array([0 * sums, sums]), self._check.settled
        if self.comparer.kind == CALIBRATION:
            firing.behaviour_changed(self.state, self.scope, CALIBRATION, self.time)

    def _renew_alert(self, incident: Incident) -> Look:
        """Put the current figures in the alert, and return the look that they come from."""
        check, look = self._check, self.comparer.review(self._recent)
        assert check.alert is not None
        now = Finding.of(self.comparer.family.shifts[incident.shift], look.sums[:, incident.shift])
        drift = self.comparer.truthful_drift(self._recent, self.bins)
        check.alert = alerts.renewed(
            check.alert, now, drift, self.time, incident.calm_since is not None
        )
        return look
