"""What must hold after the faults."""

import json
from collections import defaultdict
from typing import NamedTuple

from aiokafka import TopicPartition

from tests.services.reports import differences


class Checkpoint(NamedTuple):
    """What the group had committed at some moment, and where the escalations topic then ended."""

    committed: dict
    escalations_end: dict

    @classmethod
    def take(cls, deployment):
        committed = deployment.kafka.committed(deployment.name)
        return cls(committed, deployment.kafka.end_offsets(deployment.topics["escalations"]))


def counts(deployment, tally):
    """Run after every fault, since a later rebuild would wipe out the evidence of a miscount."""
    report = deployment.report()
    found = {key: report["events"][key] for key in ("duplicates", "rejected")}
    for key in ("predictions", "labelled"):
        found[key] = sum(model[key] for model in report["models"].values())
    expected = {key: tally[key] for key in found}
    assert found == expected, f"counted {found}, but sent {expected}"


def against_replay(deployment, events, checkpoints):
    """The figures equal replay's, every escalation is out, and none was sent again by a rebuild."""
    due_file = deployment.folder / "due.jsonl"
    replay = deployment.run("replay", events, "--json", "--escalations", due_file)
    expected, report = json.loads(replay.stdout), deployment.report()
    figures = {part: _timeless(expected[part]) for part in ("events", "models")}
    due = {json.loads(line)["event_id"] for line in due_file.read_text().splitlines()}
    records = deployment.kafka.read(deployment.topics["escalations"])
    sent = {json.loads(record.value)["event_id"] for record in records}
    letters = {letter.key for letter in deployment.kafka.read(deployment.topics["dead_letters"])}
    wrong = {
        "figures that differ from replay's": list(differences(figures, report)),
        "escalations never sent": list(due - sent),
        "escalations that were not due": list(sent - due),
        "escalations that were old work": _old_work(deployment, records, checkpoints),
    }
    lines = [f"{len(found)} {what}: {found[:10]}" for what, found in wrong.items() if found]
    assert not lines, "\n".join(lines)
    assert due, "the traffic should hold escalations"
    assert len(letters) == report["events"]["rejected"]
    return {"escalations due": len(due), "sent twice": len(records) - len(due)}


def _timeless(figures):
    """All but drift and the calibrated what-ifs, which depend on when events arrived."""
    if isinstance(figures, list):
        return [_timeless(item) for item in figures]
    if not isinstance(figures, dict):
        return figures
    return {
        key: _timeless(value)
        for key, value in figures.items()
        if key != "drift" and not key.endswith("_calibrated")
    }


def _old_work(deployment, escalations, checkpoints):
    """Escalations written after a checkpoint, for predictions that were committed before it."""
    places = defaultdict(list)
    for record in deployment.kafka.read(deployment.topics["predictions"]):
        if record.value and record.value.startswith(b'{"id": "r'):
            event = json.loads(record.value)
            places[event["id"], event["model"]].append(_place(record))
    old = []
    for record in escalations:
        event, (partition, offset) = json.loads(record.value), _place(record)
        before = [c for c in checkpoints if offset >= c.escalations_end[partition]]
        sources = places[event["id"], event["model"]]
        if any(all(at < c.committed.get(source, 0) for source, at in sources) for c in before):
            old.append(event)
    return old


def _place(record):
    return TopicPartition(record.topic, record.partition), record.offset
