"""Working in columns, and each fast path, gives what the general rule gives event by event."""

import asyncio
import csv
from itertools import product

import pytest

from monitor.config import Settings
from monitor.inputs import files
from monitor.offline.replay import Replay
from monitor.outputs.json_report import document
from monitor.scoring.answers import all_forms, spelling_hash
from tests.fast_paths import FAST_PATHS, without
from tests.support import Monitor, differences, mixed_traffic, stated

OPTIONS = [
    ["tin", "Lead", "zinc"],
    ["oak 10", "oak 9", "elm"],
    ["10", "9", "x"],
    ["true", "false", "maybe"],
    ["yes", "true", "no"],
    ["A", "b", "a"],
    ["B) copper", "tin.", " tin"],
]


def outcome(batches):
    monitor = Monitor(labels={"trusted": ["outcome", "review"]})
    for batch in batches:
        monitor.take(*batch)
    return monitor.report(), sorted((reject.cause, reject.detail) for reject in monitor.rejects)


def traffic(models, labels_first):
    mixed = mixed_traffic(seed=1, requests=300)
    labels = [event for event in mixed if "source" in event]
    predictions = [event for event in mixed if "source" not in event and event["model"] in models]
    return [labels, predictions] if labels_first else [predictions, labels]


@pytest.mark.parametrize("labels_first", [False, True])
@pytest.mark.parametrize("models", [{"llm", "votes"}, {"llm", "votes", "panel", "maps", "binary"}])
def test_pairs_count_as_they_do_one_by_one(labels_first, models):
    batches = traffic(models, labels_first)
    report, rejects = outcome(batches)
    expected, expected_rejects = outcome([event] for batch in batches for event in batch)

    assert sum(model["labelled"] for model in report["models"].values()) > 10
    assert differences(report, expected) == []
    assert rejects == expected_rejects


def test_a_large_batch_of_one_stream_counts_as_small_ones_do():
    events = [
        {"id": n, "model": "e", "members": [[n / 300, 1 - n / 300], [0.3, 0.7], [0.6, 0.4]]}
        | {"label": n % 2}
        for n in range(300)
    ]
    events += events[:20]
    small = (events[start : start + 80] for start in range(0, len(events), 80))

    assert differences(outcome([events])[0], outcome(small)[0]) == []


async def replayed(path):
    replay = Replay(Settings(), timed=False)
    for batch in files.read([path], replay.settings.inputs):
        await replay.feed(batch)
    return document(await replay.snapshot())


@pytest.mark.parametrize("name", FAST_PATHS)
def test_a_fast_path_changes_no_result(name, tmp_path):
    alike = [
        stated(f"a{n}", n / 50, answer=f" Answer {n % 7}", label="answer 3") for n in range(50)
    ]
    ensembles = [
        {"id": f"e{n}", "model": "e", "members": [[n / 50, 1 - n / 50], [0.3, 0.7]], "label": 1}
        for n in range(50)
    ]
    spellings = ["yes", "true", 1, "1.0", "No", 0, "b", "(B)", "c"]
    dressed = [stated(f"d{a!r}{b!r}", answer=a, label=b) for a, b in product(spellings, spellings)]
    quizzes = [
        {"id": f"q{n}{label!r}", "model": "q", "label": label, **probs}
        for n, names in enumerate(OPTIONS)
        for label in (0, "1", names[2])
        for probs in (
            {"probs": [0.2, 0.3, 0.5], "classes": names},
            {"probs": dict(zip(names, [0.2, 0.3, 0.5], strict=True)), "version": "maps"},
        )
    ]
    batches = [
        quizzes,
        alike,
        dressed,
        ensembles,
        *traffic({"llm", "votes", "panel", "maps", "binary"}, True),
    ]
    with (path := tmp_path / "alike.csv").open("w", newline="") as file:
        csv.writer(file).writerows([alike[0], *(event.values() for event in alike)])

    expected = [*outcome(batches), asyncio.run(replayed(path))]
    with without(name):
        assert differences([*outcome(batches), asyncio.run(replayed(path))], expected) == []


def test_requests_with_their_own_class_names_count_as_they_do_one_by_one():
    events = [
        {"id": f"{n} {at}", "model": f"m{n}", "probs": [0.3, 0.45, 0.25], "classes": names}
        | {"label": name}
        for n, names in enumerate(OPTIONS)
        for at, name in enumerate(names)
    ]
    report, rejects = outcome([events])

    assert differences(report, outcome([event] for event in events)[0]) == []
    accuracies = [model["accuracy"] for model in report["models"].values()]
    # `A` and `a` are one class, which two of the three labels name.
    assert accuracies == pytest.approx([1 / 3] * 5 + [2 / 3, 1 / 3])
    assert rejects == []


@pytest.mark.parametrize(
    "answers",
    [
        [" Paris", "STRASSE", "Straße", "", "\ud800"],
        ["a", "A" * 97],
        ["a\nb", "c"],
        ["1", 1, True, 1.5],
    ],
)
def test_hashes_are_those_of_each_answer(answers):
    assert all_forms(answers)[0].tolist() == list(map(spelling_hash, answers))
