"""What must hold after the faults."""

import json
from collections import Counter, defaultdict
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
    wrong = [
        line for part in ("events", "models") for line in differences(expected[part], report[part])
    ]
    assert not wrong, "the figures differ from replay's:\n" + "\n".join(wrong[:20])

    due = {json.loads(line)["event_id"] for line in due_file.read_text().splitlines()}
    records = deployment.kafka.read(deployment.topics["escalations"])
    copies = Counter(json.loads(record.value)["event_id"] for record in records)
    assert due, "the traffic should hold escalations"
    assert not due - set(copies), f"{len(due - set(copies))} escalations were never sent"
    assert not set(copies) - due, f"{len(set(copies) - due)} escalations were not due"
    old = _old_work(deployment, records, checkpoints)
    assert not old, f"{len(old)} escalations were old work, such as {old[0]}"

    letters = deployment.kafka.read(deployment.topics["dead_letters"])
    assert len({letter.key for letter in letters}) == report["events"]["rejected"]
    return {"escalations due": len(due), "copies": len(records) - len(due)}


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
