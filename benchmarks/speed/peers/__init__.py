"""What the worker is compared with. Each is a program that reads a backlog and prints its cost.

    python -m benchmarks.speed.peers.NAME BROKERS GROUP MESSAGES PREDICTIONS_TOPIC LABELS_TOPIC

Quix Streams runs in an environment of its own, so this file imports only the standard library.
"""

import gc
import json
import os
import sys
import time

#: Messages before the clock starts, which leaves imports and joining the group out.
WARM_UP = 2_000


class Run:
    """The command line, and a meter that ends the process at the last message."""

    def __init__(self):
        self.brokers, self.group, messages, self.predictions, self.labels = sys.argv[1:]
        self._last = int(messages)
        self._count = 0
        self._start = None
        # Every peer gets the worker's own garbage-collector settings.
        gc.freeze()
        gc.set_threshold(100_000)

    def consumed(self, messages=1):
        self._count += messages
        if self._start is None:
            if self._count >= WARM_UP:
                self._start = self._count, time.process_time()
        elif self._count >= self._last:
            count, cpu = self._start
            print(json.dumps([self._count - count, time.process_time() - cpu]), flush=True)
            os._exit(0)
