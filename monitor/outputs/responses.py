"""Says who has acknowledged an alert, and what is on hold."""

from monitor.drift.status import Alert
from monitor.evaluation.snapshot import ShownHold
from monitor.events import iso
from monitor.outputs.dates import moment
from monitor.outputs.report_schema.top import HoldReport


def acknowledgement(alert: Alert) -> str:
    """It is empty if the alert has none."""
    if not (ack := alert.get("acknowledged")):
        return ""
    by = f" by {ack['by']}" if ack["by"] else ""
    return f"Acknowledged{by} at {moment(ack['time'])} UTC{_noted(ack['note'])}"


def hold_sentence(hold: ShownHold) -> str:
    requests = "some requests" if hold.where is None else "every request"
    where = " and ".join(f"{name} = {value}" for name, value in (hold.where or {}).items())
    by = f" by {hold.by}" if hold.by else ""
    return (
        f"{hold.model} is on hold for {requests}{where and f' with {where}'}, until "
        f"{moment(hold.until)} UTC. Hold {hold.id}, placed{by} at {moment(hold.since)} UTC"
        f"{_noted(hold.note)}"
    )


def hold_report(hold: ShownHold) -> HoldReport:
    times = {"since": iso(round(hold.since, 3)), "until": iso(round(hold.until, 3))}
    return HoldReport.model_validate(hold._asdict() | times)


def _noted(note: str | None) -> str:
    return f": {note}" if note else "."
