"""What a million events a second would take, from the costs on one node and on three."""

import math

from benchmarks.speed.figure import Figure
from monitor.config.base import HOUR

RATE = 1_000_000
#: No core is planned to be busier than this.
_LOAD = 0.7


def figures(one, three, messages, horizon, name):
    """`one` and `three` are a worker's `Cost` for the same backlog of so many messages.

    Every shard has a part in every batch. So each further shard is taken to add to the costs
    half of what two further shards were seen to add.
    """

    def on(shards, cost):
        return cost(one) + (shards - 1) * max(cost(three) - cost(one), 0) / 2

    def busy(shards):
        return RATE * on(shards, lambda cost: cost.redis_cpu) / shards

    shards = next((n for n in range(1, 1_025) if busy(n) <= _LOAD), math.inf)
    yield Figure(f"A million events a second in {name}: Redis shards", shards, "{:,.0f}")
    if shards < math.inf:
        workers = RATE * on(shards, lambda cost: max(cost.cpu, cost.wall)) / _LOAD
        yield Figure("  Workers, with a core and a partition each", workers, "{:,.0f}")
    first, *others = three.node_cpu
    central = max(first - sum(others) / len(others), 0)
    yield Figure("  Cores' worth of work that stays on shard 0", RATE * central, "{:.2f}")
    memory = RATE * horizon * sum(three.node_memory) / messages
    name = f"  Memory, for a join.horizon of {horizon / HOUR:g} hours"
    yield Figure(name, memory / 1e12, "{:.1f} TB")
