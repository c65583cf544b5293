"""Weekly releases, rare events and failing members through replay, at full size.

Run with `python -m benchmarks.deployments [releases] [fraud] [members]`. A missed target exits 1.
"""

import asyncio
import sys
import tomllib
from datetime import datetime
from itertools import islice

from pydantic_core import to_json

from monitor.config import Settings
from monitor.events import Batch
from monitor.inputs.messages.decoder import Decoder
from monitor.offline.replay import Replay
from monitor.outputs.json_report import document
from tests.outputs.exported import exposition
from tests.simulations import deployment_scenarios as scenarios
from tests.simulations.deployment_scenarios import DAY, HOUR, START


async def replayed(days, settings, after_day=None):
    replay = Replay(settings, escalates=False)

    def decoded(role, events):
        values, times = list(map(to_json, events)), [event["time"] for event in events]
        return Decoder(settings.inputs, role).decode(values, range(len(events)), times)

    for day, (predictions, labels) in enumerate(days):
        rows = decoded("predictions", predictions).predictions, decoded("labels", labels).labels
        await replay.feed(Batch(*rows))
        if after_day:
            await after_day(day, replay)
    await replay.finish()
    return document(await replay.snapshot())


def firing(report):
    """(seconds, alert) for each alert that fired."""
    fired = [alert for alert in report["alerts"] if alert["state"] == "firing"]
    return [(datetime.fromisoformat(alert["time"]).timestamp(), alert) for alert in fired]


async def releases():
    series = []

    async def count_series(day, replay):
        if day % 7 == 3:
            text = exposition(await replay.snapshot())
            series.append(sum(line[:1] != b"#" for line in text.splitlines()))

    alerts = firing(await replayed(scenarios.releases(0, [0] * 52), Settings(), count_series))
    print(f"52 sound releases: {len(alerts)} alerts", *(alert["message"] for _, alert in alerts))
    print(f"  series: at most {max(series[:5])} in the first 5 weeks, {series[-1]} in the last")

    delays = []
    for seed in range(10):
        days = list(scenarios.releases(seed, [0, 0, 0.05]))
        fired = firing(await replayed(days, Settings()))
        named = [t for t, a in fired if (a["kind"], a["version"]) == ("calibration_drift", "r2")]
        its = (p for predictions, _ in days for p in predictions if p["version"] == "r2")
        delays.append(sum(p["time"] + 600 < min(named) for p in its) if named else float("inf"))
    print(f"A release 5 points more overconfident is named after {sorted(delays)} labels")
    return not alerts and series[-1] <= max(series[:5]) and max(delays) <= 3_000


async def fraud(steady=30):
    settings = Settings(**tomllib.loads(scenarios.FRAUD_SETTINGS))

    async def before_the_doubling_matures(day, replay):
        if day == steady + 44:
            model = document(await replay.snapshot())["models"]["fraud"]
            calibration, positives = model["calibration"], model["positives"]
            ratio = calibration["truthful_confidence"] / calibration["noise_floor"]
            print(
                f"{model['labelled']:,} mature payments: accuracy {model['accuracy']:.2%}, "
                f"{positives['observed']:,} frauds for {positives['expected']:,.0f} expected, "
                f"truthful error {ratio:.2f} times its floor"
            )

    days = islice(scenarios.fraud(0, [1] * steady + [2] * 47), steady + 47)
    alerts = firing(await replayed(days, settings, before_the_doubling_matures))
    matured = START + (steady + 45) * DAY
    for time, alert in alerts:
        print(
            f"  {(time - matured) / HOUR:.1f} hours after the doubling matured: {alert['message']}"
        )
    return bool(alerts) and 0 < alerts[0][0] - matured <= DAY


async def members():
    days = scenarios.failing_members([next(scenarios.fraud(0, [1]))])
    model = (await replayed(days, Settings()))["models"]["fraud"]
    print(f"Failing members: disagreement {model['uncertainty']['disagreement']:.5f}")
    for member in model["members"]:
        print(
            "  {name}: missing {missing_rate:.1%}, deviation {score_deviation:.2g}".format(**member)
        )
    _, slow, stuck = model["members"]
    return slow["missing_rate"] > 0.25 and stuck["score_deviation"] < 1e-5 * stuck["mean_score"]


if __name__ == "__main__":
    cases = {case.__name__: case for case in (releases, fraud, members)}
    missed = [name for name in sys.argv[1:] or cases if not asyncio.run(cases[name]())]
    sys.exit(f"Missed: {', '.join(missed)}" if missed else 0)
