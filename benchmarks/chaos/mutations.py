"""Shows that the checks can fail, by doing one kind of harm at a time to a state that passes."""

import json
import pickle
from functools import partial

from benchmarks.chaos import producer
from benchmarks.chaos.checks.copies import Checkpoint
from benchmarks.chaos.checks.problems import summary
from benchmarks.chaos.faults import Fault
from benchmarks.chaos.settings import BROKEN, QUEUE
from monitor.drift.state import Scope
from monitor.drift.stored import encode

#: The checks make as much allowance for a mutation as they do for the worst fault.
_WORST = Fault(None, interruptions=2, forgets=(0,))


class Mutations:
    """The workers must have stopped, so that nothing else changes the state."""

    def __init__(self, redis, outputs, traffic, inspection):
        self._redis, self._outputs, self._traffic = redis, outputs, traffic
        self._deployment = outputs.deployment
        self._escalations = list(inspection.escalations.first.values())
        self._alert = inspection.alerts.sent[-1]
        self._good = pickle.dumps(inspection)

    def run(self):
        """Print each result, and return how many there were. Raises AssertionError on a miss."""
        mutations = [
            ("minute buckets deleted", partial(self._delete, "s:*:60:*"), "minute buckets"),
            ("hour buckets deleted", partial(self._delete, "s:*:3600:*"), "hour buckets"),
            ("day buckets deleted", partial(self._delete, "s:*:86400:*"), "day buckets"),
            ("one total doubled", self._double_a_total, "total"),
            ("escalations resent five times", self._resend_five_times, "too many copies"),
            ("one old escalation resent", self._resend_the_first, "old work"),
            ("escalations garbled", self._garble, "escalation contents"),
            ("ten false alerts", self._raise_false_alerts, "false alerts"),
            ("a false dead letter", self._send_a_dead_letter, "dead letters"),
            ("a place given out unseen", self._take_a_place, "places"),
            ("labels tested twice", partial(self._miscount_drift, 20), "drift tests"),
            ("labels never tested", partial(self._miscount_drift, -20), "drift tests"),
        ]
        saved = {key: self._redis.dump(key) for key in self._keys("[sqd]:*")}
        for name, mutate, kind in mutations:
            checkpoint = Checkpoint.take(self._outputs)
            mutate()
            kinds = {problem.kind for problem in self._problems(checkpoint)}
            assert kind in kinds, f"the check of {kind} missed this mutation: {name}"
            print(f"{name:32}caught by: {', '.join(sorted(kinds))}", flush=True)
            # The topics need no mending, since the checks have now read past the harm.
            self._restore(saved)
        left = self._problems(Checkpoint.take(self._outputs))
        assert not left, f"the mutations were not undone:\n{summary(left)}"
        return len(mutations)

    def _problems(self, checkpoint):
        inspection = pickle.loads(self._good)
        return inspection.problems(self._outputs, self._traffic, _WORST, [checkpoint], patience=0)

    def _keys(self, pattern):
        return sorted(self._redis.keys(self._outputs.key(pattern)))

    def _restore(self, saved):
        pipeline = self._redis.pipeline()
        pipeline.delete(*self._keys("[sqd]:*"))
        for key, value in saved.items():
            pipeline.restore(key, 0, value)
        pipeline.execute()

    def _delete(self, pattern):
        self._redis.delete(*self._keys(pattern))

    def _double_a_total(self):
        # The longest holds a stream's figures. Others hold its annex, or signs of misread input.
        key = max(self._keys("s:*:0:0"), key=self._redis.strlen)
        self._redis.append(key, self._redis.get(key))

    def _resend_five_times(self):
        self._escalate(self._escalations[-100:] * 5)

    def _resend_the_first(self):
        self._escalate(self._escalations[:1])

    def _garble(self):
        garbled = {"action": "audit", "queue": "wrong", "confidence": 7}
        self._escalate([event | garbled for event in self._escalations[-5:]])

    def _raise_false_alerts(self):
        events = [self._alert | {"model": "llm", "event_id": str(n)} for n in range(10)]
        self._deployment.produce("alerts", events)

    def _send_a_dead_letter(self):
        self._deployment.produce("dead_letters", [b"never sent"])

    def _take_a_place(self):
        # An hour may have begun since the last round, so the places go into the next one too.
        hour = int(self._redis.time()[0] // 3_600)
        taken = [f"unseen-{n}" for n in range(self._traffic.count)]
        for each in (hour, hour + 1):
            self._redis.sadd(self._outputs.key(f"q:{each}:0:0:{QUEUE}"), *taken)

    def _miscount_drift(self, labels):
        state = self._outputs.drift_states([BROKEN])[BROKEN]
        state.scopes[Scope(None, None)].volume.labels += labels
        self._redis.set(self._outputs.key(f"d:drift:{BROKEN}"), encode(state))

    def _escalate(self, events):
        records = [(event["event_id"].encode(), json.dumps(event).encode()) for event in events]
        producer.publish_keyed(self._deployment, "escalations", records)
