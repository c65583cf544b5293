"""Adds explanations to alerts, and renews them while the alerts fire."""

from typing import Any

from monitor.config import Settings
from monitor.drift.baselines import CALIBRATION, ERROR_RATE
from monitor.drift.state import AlertEvent, DriftState
from monitor.events import iso, time_of
from monitor.explain import Measurement, Question, explain
from monitor.explain.fields import alert_fields
from monitor.store import Store

#: An explanation is renewed once its alert is half as old again, but not within so many seconds.
_SOONEST = 30.0
#: The most that one round of tests works out, so that a flood of alerts isn't held up.
_MOST_AT_ONCE = 5


def question(alert: dict[str, Any], until: float) -> Question:
    """The change that an alert is about."""
    rose = alert["observed"] > alert["expected"]
    if alert["kind"] == ERROR_RATE:
        measure = Measurement("accuracy", answered=True)
    else:
        cut = None if alert["kind"] == CALIBRATION else alert["cut"]
        measure = Measurement(alert["measure"], rose, cut)
    scope = alert["model"], alert["segment"], alert["version"]
    return Question(*scope, time_of(alert["began"]), until, measure, roughly=True)


class Explainer:
    """Serves one round of tests. An alert that goes out unexplained waits for the next."""

    def __init__(self, store: Store, settings: Settings, now: float) -> None:
        self._store, self._settings, self._now = store, settings, now
        self._left = _MOST_AT_ONCE if settings.explain.sample_size else 0

    def has_work(self, state: DriftState) -> bool:
        """Whether an alert that is firing is due for an explanation."""
        checks = (check for scope in state.scopes.values() for check in scope.checks.values())
        return self._left > 0 and any(self._is_due(c.alert.decode()) for c in checks if c.alert)

    async def update(self, state: DriftState, fresh: int) -> None:
        """Explain the state's alerts, and its last `fresh` events, which have yet to be sent."""
        checks = [c for scope in state.scopes.values() for c in scope.checks.values() if c.alert]
        events = state.unsent[len(state.unsent) - fresh :]
        latest = [*(check.alert for check in checks if check.alert), *events]
        alerts = {alert["alert_id"]: alert for alert in map(AlertEvent.decode, latest)}
        for alert in sorted(filter(self._is_due, alerts.values()), key=_urgency)[: self._left]:
            self._left -= 1
            fields = await self._fields(alert)
            for check in checks:
                check.alert = check.alert and check.alert.amended(alert["alert_id"], fields)
            renewed = {event: event.amended(alert["alert_id"], fields) for event in events}
            state.unsent = [renewed.get(event, event) for event in state.unsent]
            state.history = [renewed.get(event, event) for event in state.history]
            events = list(renewed.values())

    def _is_due(self, alert: dict[str, Any]) -> bool:
        if not alert.get("explained"):
            return True
        explained, fired = time_of(alert["explained"]), time_of(alert["time"])
        wait = max(_SOONEST, (explained - fired) / 2)
        return bool(alert["state"] == "firing" and self._now >= explained + wait)

    async def _fields(self, alert: dict[str, Any]) -> dict[str, Any]:
        until = self._now if alert["state"] == "firing" else time_of(alert["time"])
        found = await explain(self._store, self._settings, question(alert, until), self._now)
        # Once a fault is mended, or its requests are held, what was found before still stands.
        stands = alert.get("explanation") and found.pattern in ("unchanged", "too_few")
        return ({} if stands else alert_fields(found)) | {"explained": iso(round(self._now))}


def _urgency(alert: dict[str, Any]) -> tuple[bool, bool]:
    return bool(alert.get("explained")), alert["severity"] != "critical"
