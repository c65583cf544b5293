"""Publishes the traffic in rounds, and enters each message in the ledger."""

import random
import threading
import time
from collections import defaultdict

from benchmarks.chaos import producer
from benchmarks.chaos.events import Events
from benchmarks.chaos.settings import CHANGING, TIMELESS

#: How many of a round's parts flow while the fault strikes. Some more are the fault's to send
#: when it chooses, and the last follows the fault.
_FLOWING = 8
_PARTS = _FLOWING + 4


class Traffic:
    def __init__(self, deployment, ledger, seed, path):
        self.deployment = deployment
        self.ledger = ledger
        #: The events of the timeless models go in this file, for `monitor replay`.
        self.path = path
        self.count = 0
        #: The rows of the latest round.
        self.rows = []
        #: Where each prediction was published, by its id and model.
        self.places = defaultdict(list)
        #: The messages that the monitor should refuse, by their partition and offset.
        self.bad = {}
        #: Hold this to keep the producer away from a broker that is stopping. A write of unknown
        #: outcome would make the ledger wrong.
        self.gate = threading.Lock()
        self._events = Events(seed)
        self._random = random.Random(seed)
        self._parts = []

    def prepare(self, count, variants):
        """Make a round of at least `count` events, for workers that have these settings.

        Shuffling makes labels early and late, and corrections overtake what they correct.
        """
        new = self._events.requests(count, workers_differ=len(variants) > 1)
        groups = new + self._events.follow_ups(self.rows)
        self._record(message for group in new for message in group)
        self._random.shuffle(groups)
        self._parts = [groups[start::_PARTS] for start in range(_PARTS)]
        rows = []
        for message in (message for group in groups for message in group):
            self.count += 1
            if message.cause:
                self.ledger.add_reject()
            elif message.role == "labels":
                self.ledger.add_label(message.event)
            else:
                changing = message.event["model"] == CHANGING
                rows.append(self.ledger.add_prediction(message.event, changing and variants))
        self.rows = list(dict.fromkeys(rows))

    def flow(self, seconds):
        """Publish most of the round over about this long, with an aborted transaction in it."""
        for index in range(_FLOWING):
            self.burst()
            if index == 2:
                with self.gate, producer.doomed_transaction(self.deployment, "brief"):
                    pass
            time.sleep(seconds / _FLOWING)

    def burst(self):
        """Publish one part of the round, and return how many went to the predictions topic."""
        with self.gate:
            written = producer.publish(self.deployment, self._parts.pop())
            for sent in written:
                place, event = (sent.partition, sent.offset), sent.message.event
                if sent.message.cause:
                    self.bad[place] = sent
                elif sent.message.role == "predictions":
                    self.places[event["id"], event["model"]].append(place)
        return sum(sent.message.role == "predictions" for sent in written)

    def finish(self):
        while self._parts:
            self.burst()
        producer.tombstones(self.deployment)

    def _record(self, messages):
        """A new request's labels follow its predictions, or else carry one."""
        model = None
        with self.path.open("a") as file:
            for message in messages:
                if event := message.event:
                    model = event.get("prediction", event).get("model", model)
                    if model in TIMELESS:
                        file.write(f"{message.text}\n")
