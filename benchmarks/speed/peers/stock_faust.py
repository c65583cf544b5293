"""A Faust agent with default settings that does nothing, not even parse the JSON."""

import asyncio

import faust

from benchmarks.speed.peers import Run


async def main(run):
    app = faust.App(
        run.group,
        broker=f"kafka://{run.brokers}",
        loop=asyncio.get_running_loop(),
        value_serializer="raw",
        web_enabled=False,
        stream_recovery_delay=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
    )

    @app.agent(app.topic(run.predictions, run.labels))
    async def nothing(stream):
        async for _ in stream:
            run.consumed()

    app.finalize()
    await app.start()
    await app.wait_until_stopped()


if __name__ == "__main__":
    asyncio.run(main(Run()))
