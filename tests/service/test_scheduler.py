"""Costly evaluation runs less often, and the figures say how long they are good for."""

import asyncio

import pytest

from monitor.service.evaluator import Evaluator
from monitor.service.metrics import Metrics
from monitor.service.scheduler import Scheduler
from monitor.service.upkeep import Upkeep
from tests.support import Monitor


@pytest.mark.parametrize(
    ("cpu", "waiting", "period"),
    [(0.1, 0, 5), (0.1, 1e6, 5), (0.6, 0, 6), (0.6, 1e6, 20), (2, 1e6, 30), (10, 1e6, 100)],
)
def test_the_period_follows_the_cost_and_the_backlog(cpu, waiting, period):
    monitor, metrics = Monitor(), Metrics()
    evaluator = Evaluator(monitor.settings, monitor.store, None, lambda: monitor.now)
    evaluator.cpu_time = iter([0, cpu]).__next__
    upkeep = Upkeep(monitor.settings, monitor.processor, evaluator)
    metrics.lag.labels("predictions").set(waiting)
    due = asyncio.run(Scheduler(upkeep, 5, metrics)._run("evaluate"))
    assert upkeep.latest.publication.period == pytest.approx(period)
    assert due - upkeep.latest.began == pytest.approx(period)
