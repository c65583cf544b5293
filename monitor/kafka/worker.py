"""`monitor worker`: the service, on Kafka and Redis."""

from contextlib import AsyncExitStack
from functools import partial

import structlog

from monitor.config import Settings
from monitor.inbox.assembly import with_inbox
from monitor.inbox.store.redis import RedisInboxStore
from monitor.kafka.connection import KafkaUnavailable, open_producer
from monitor.kafka.inlet import KafkaInlet
from monitor.kafka.metrics import WorkerMetrics
from monitor.kafka.redis_probe import RedisProbe
from monitor.kafka.restoring import RestoringPublisher
from monitor.kafka.sink import KafkaSink
from monitor.kafka.source import KafkaSource
from monitor.openapi.route import describing
from monitor.service.evaluator_process import EvaluatorProcess
from monitor.service.process import run_until_stopped
from monitor.service.scheduler import Scheduler
from monitor.service.service import Service
from monitor.service.sharing import Sharing
from monitor.store import StoreUnavailable
from monitor.store.redis import RedisStore

log = structlog.get_logger()


def run(settings: Settings) -> int:
    """Serve until SIGTERM or SIGINT, and return the exit status."""
    with EvaluatorProcess(settings) as evaluator:
        return run_until_stopped(partial(_work, settings, evaluator), settings.worker.log_level)


async def _work(settings: Settings, evaluator: EvaluatorProcess, stack: AsyncExitStack) -> None:
    metrics, topics = WorkerMetrics(), settings.kafka.topics
    store = await RedisStore.open(settings)
    stack.push_async_callback(store.close)
    producer = await stack.enter_async_context(
        open_producer(settings.kafka, topics.model_dump().values())
    )
    publisher = RestoringPublisher(producer, settings.kafka)
    source, sink = KafkaSource(settings, metrics), KafkaSink(publisher, topics, metrics)
    service = Service(settings, source, sink, store, metrics, inlet=KafkaInlet(publisher, topics))
    metrics.kafka_up.set_function(partial(service.health.is_up, KafkaUnavailable.dependency))
    metrics.redis_up.set_function(partial(service.health.is_up, StoreUnavailable.dependency))

    probe = RedisProbe(store, service.health, metrics)
    await probe.check()
    metrics.processes.child = lambda: evaluator.pid
    service.upkeep.evaluator = await stack.enter_async_context(
        evaluator.connected(service.announce, len(store.shards))
    )
    await service.upkeep.load_policy()
    open_inbox = partial(RedisInboxStore, settings.redis)
    await stack.enter_async_context(
        with_inbox(service, settings, metrics, open_inbox, by_default=False)
    )
    service.routes.append(describing(service.routes))
    port = await stack.enter_async_context(service.listen(settings.http))
    stack.push_async_callback(source.leave_group)
    log.info("started", host=settings.http.host, port=port, group=settings.kafka.group)
    scheduler = Scheduler(service.upkeep, settings.worker.evaluate_every, metrics)
    sharing = Sharing(settings, service.upkeep, scheduler, evaluator.answered_within)
    stack.push_async_callback(sharing.close)
    await service.run(scheduler.run(), sharing.run(), probe.run(), publisher.watch(service.health))
