"""What a million events a second would take, from the costs on three shards and on twelve."""

from benchmarks.speed.figure import Figure
from monitor.config.base import HOUR

RATE = 1_000_000
FEW, MANY = 3, 12
#: No core is planned to be busier than this.
_LOAD = 0.7
_MOST_SHARDS = 64


def cores(few, many, name):
    """`few` and `many` are a worker's `Cost` for one backlog, on so many shards.

    Every shard has a part in every batch, so costs are taken to rise in a line with the shards.
    Where that outruns what they add, the models must be divided among several deployments.
    """

    def on(shards, part):
        slope = max(part(many) - part(few), 0) / (MANY - FEW)
        return part(few) + slope * (shards - FEW)

    def capacity(shards):
        return shards * _LOAD / on(shards, lambda cost: cost.redis_cpu)

    deployments = int(RATE // capacity(_MOST_SHARDS)) + 1
    shards = next(n for n in range(1, _MOST_SHARDS + 1) if capacity(n) * deployments >= RATE)
    workers = RATE * on(shards, lambda cost: max(cost.cpu, cost.wall)) / _LOAD
    first, *others = few.node_cpu
    central = RATE / deployments * max(first - sum(others) / len(others), 0)
    yield Figure(f"A million events a second, {name}: deployments", deployments, "{:.0f}")
    yield Figure("  Redis shards in each, with a core each", shards, "{:.0f}")
    yield Figure("  Cores of further work on shard 0", central, "{:.2f}")
    yield Figure("  Workers in all, with a core each", workers, "{:,.0f}")
    yield Figure(f"  Worker's CPU, {MANY} shards over {FEW}", many.cpu / few.cpu, "{:.2f}×")


def memory(cost, messages, horizon):
    """`cost` is of a backlog in one stream, which leaves little but records."""
    size = RATE * horizon * sum(cost.node_memory) / messages
    return Figure(f"  Memory for a horizon of {horizon / HOUR:g} hours", size / 1e12, "{:.1f} TB")
