"""A Quix Streams pipeline that scores each prediction and keeps bin sums by the minute.

It is given every advantage: messages come keyed by stream, so nothing is repartitioned; it doesn't
validate, join labels or escalate; and it scores in plain Python, which beats numpy on one event.
"""

from math import log

from quixstreams import Application

from benchmarks.speed.peers import Run

BINS = 15


def score(event):
    """The confidence, the entropy and the disagreement."""
    members = event.get("members")
    if members is None:
        return event["confidence"], 0.0, 0.0
    mean = [sum(column) / len(members) for column in zip(*members, strict=True)]
    confidence = max(mean)
    answer = mean.index(confidence)
    dissent = sum([member[answer] < max(member) for member in members])
    return confidence, -sum([p * log(p) for p in mean if p]), dissent / len(members)


def main(run):
    def add(sums, scores):
        confidence, entropy, disagreement = scores
        at = min(int(confidence * BINS), BINS - 1)
        sums["n"][at] += 1
        sums["confidence"][at] += confidence
        sums["entropy"] += entropy
        sums["disagreement"] += disagreement
        run.consumed()
        return sums

    def first(scores):
        empty = {"n": [0] * BINS, "confidence": [0.0] * BINS, "entropy": 0.0, "disagreement": 0.0}
        return add(empty, scores)

    app = Application(
        broker_address=run.brokers,
        consumer_group=run.group,
        auto_offset_reset="earliest",
        use_changelog_topics=False,
        loglevel="WARNING",
    )
    scored = app.dataframe(app.topic(run.predictions)).apply(score)
    scored.tumbling_window(duration_ms=60_000, grace_ms=600_000).reduce(add, first).final()
    app.run()


if __name__ == "__main__":
    main(Run())
