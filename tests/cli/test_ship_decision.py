import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from monitor.cli import app
from tests.support import differences

N = 400
PAIR = "--candidate", "new", "--against", "old"

_rng = np.random.default_rng(0)
#: Each request's chance of being answered rightly, from the easiest down, and whether it is.
CHANCE = np.sort(_rng.beta(3, 1.2, N))[::-1]
RIGHT = _rng.random(N) < CHANCE


def model(name, confidence=CHANCE, correct=RIGHT, **columns):
    columns = {"id": range(N), "confidence": confidence, "correct": correct} | columns
    return pd.DataFrame(columns).assign(model=name)


def value(confidence, correct):
    return (correct - (confidence - correct) ** 2) / 2


@pytest.fixture
def run(tmp_path):
    def run(frames, *options, **environment):
        pd.concat(frames).to_csv(tmp_path / "a.csv", index=False)
        env = {f"MONITOR_{key}": value for key, value in environment.items()}
        result = CliRunner().invoke(app, ["compare", str(tmp_path / "a.csv"), *options], env=env)
        assert not isinstance(result.exception, Exception), result.exception
        return result

    return run


@pytest.fixture
def found(run):
    return lambda *given, **environment: json.loads(run(*given, "--json", **environment).stdout)


def values(document):
    return {each["model"]: each["value"] for each in document["overall"]}


@pytest.mark.parametrize("options", [[], ["--recalibrate", "isotonic"]])
def test_a_coin_a_constant_and_an_always_wrong_model_rank_below_a_real_one(found, options):
    frames = [
        model("coin", 0.5, np.arange(N) % 2),
        model("constant", RIGHT.mean()),
        model("honestly wrong", 0.0, False),
        model("real"),
        model("surely wrong", 0.99, False),
    ]
    document = found(frames, *options)
    order = ["real", "constant", "coin", "honestly wrong", "surely wrong"]
    assert list(values(document)) == order and "decision" not in document
    if not options:
        assert values(document)["real"] == pytest.approx(value(CHANCE, RIGHT).mean())
    assert all(s["interval"][0] < s["value"] < s["interval"][1] for s in document["overall"])


def test_on_real_forecasts_too(found, data):
    games = pd.read_csv(data / "nba_forecasts.csv.gz").drop(columns="time")[:2000]
    rivals = {
        "coin": np.where(np.arange(2000) % 2, 0.499, 0.501),
        "constant": games["label"].mean(),
        "wrong": 0.9 - 0.8 * games["label"],
    }
    frames = [games.assign(model=name, probability=p) for name, p in rivals.items()]
    assert list(values(found([*frames, games]))) == ["nba-forecast", "constant", "coin", "wrong"]


@pytest.mark.parametrize(
    ("new", "old", "decision", "status", "words"),
    [
        (RIGHT, RIGHT & (np.arange(N) % 5 > 0), "better", 0, "✓ new is better than old."),
        (RIGHT & (np.arange(N) % 5 > 0), RIGHT, "worse", 3, "✗ new is worse than old."),
        (RIGHT, RIGHT, "undecided", 0, "? Undecided"),
    ],
)
def test_the_decision_leads_and_sets_the_exit_status(run, new, old, decision, status, words):
    frames = [model("new", correct=new), model("old", correct=old)]
    text, as_json = run(frames, *PAIR), run(frames, *PAIR, "--json")
    assert text.exit_code == as_json.exit_code == status
    assert text.stdout.splitlines()[2].startswith(words)
    document = json.loads(as_json.stdout)
    assert document["decision"] == decision
    gap = document["head_to_head"]["accuracy"]["difference"]
    assert gap == pytest.approx(new.mean() - old.mean())


def test_automation_is_what_the_best_threshold_answers(found):
    stated = CHANCE.round(1)
    (own,) = found([model("m", stated)])["overall"]
    assert len(own["automation"]) == 3 and own["automation"][-1]["coverage"] > 0
    (promised,) = found([model("m", stated)], ROUTING__MAX_ERROR="20%")["overall"]
    assert [each["max_error"] for each in promised["automation"]] == [0.2]
    for each in own["automation"] + promised["automation"]:
        kept = [stated >= cut for cut in set(stated)]
        safe = [rows.mean() for rows in kept if 1 - RIGHT[rows].mean() <= each["max_error"]]
        assert each["coverage"] == pytest.approx(max(safe, default=0))


def test_a_model_gains_nothing_by_meeting_only_the_easy_requests(found):
    document = found([model("new")[:100], model("old")], *PAIR)
    assert document["decision"] == "undecided"
    assert values(document)["new"] == pytest.approx(values(document)["old"])
    assert "on the 100 labelled ids that they share" in document["warnings"][0]


def test_a_small_experiment_leaves_the_others_their_sample(found):
    document = found([model("a"), model("b")[10:], model("trial")[-40:]])
    sizes = {each["model"]: (each["requests"], each["paired"]) for each in document["overall"]}
    assert sizes == {"a": (390, True), "b": (390, True), "trial": (40, False)}
    assert any(text.endswith("easier or harder: trial.") for text in document["warnings"])


def test_models_that_share_no_ids_are_compared_unpaired_on_one_mix_of_segments(found):
    segment = np.where(np.arange(N) < N / 2, "easy", "hard")
    new, old = (model(name, segment=segment) for name in ("new", "old"))
    # The old one meets each hard request four times, and the new one each easy request.
    frames = [new, *[new[: N // 2]] * 3, old, *[old[N // 2 :]] * 3]
    document = found([pd.concat(frames).drop(columns="id")], *PAIR)
    assert values(document)["new"] > values(document)["old"] + 0.1
    assert document["head_to_head"]["value"]["difference"] == pytest.approx(0)
    assert "share no labelled id, so they are compared unpaired, on the" in document["warnings"][0]


@pytest.mark.parametrize(
    ("instead", "alone"),
    [
        ({"decision": "abstain"}, True),
        ({"decision": "abstain", "correct": None, "confidence": None}, True),
        ({"decision": "abstain", "correct": None, "confidence": None}, False),
        ({"text": "No idea.", "confidence": None}, False),
    ],
)
def test_a_request_that_goes_unanswered_earns_nothing(found, instead, alone):
    new = model("new")
    frames = [new[:100], new[100:].assign(**instead), *[model("old")] * (not alone)]
    document = found(frames)
    own = document["overall"][-1]
    assert (own["model"], own["abstained"], own["accuracy"]) == ("new", 0.75, RIGHT[:100].mean())
    assert own["value"] == pytest.approx(value(CHANCE, RIGHT)[:100].sum() / N)
    assert own["automation"][-1]["coverage"] == 0.25


@pytest.mark.parametrize(("every", "requests"), [(None, 100), (4, 100), (5, 20)])
def test_abstentions_count_at_the_rate_at_which_answers_are_labelled(found, every, requests):
    """Its rival, if it has one, is labelled on the same requests or on others."""
    rival = [model("old", correct=np.where(np.arange(N) % every, None, RIGHT))] if every else []
    new = model("new", correct=np.where(np.arange(N) % 4, None, RIGHT))
    abstaining = new[200:].assign(decision="abstain", correct=None, confidence=None)
    document = found([new[:200], abstaining, *rival], CALIBRATION__MIN_LABELS="10")
    (own,) = (each for each in document["overall"] if each["model"] == "new")
    assert (own["requests"], own["abstained"]) == (requests, 0.5)


def test_a_model_that_always_abstains_is_not_said_to_lack_labels(found):
    silent = model("silent", None, None, decision="abstain")
    document = found([model("real"), silent, model("new")[:3]])
    assert list(values(document)) == ["real", "silent"]
    assert document["warnings"][-2:] == [
        "Too few labels to be ranked: new (3).",
        "Ranked by value, but with too few confidences to check for bias: silent.",
    ]


def test_a_corrected_label_counts_once(found):
    first = model("m", correct=None)
    labels = [
        pd.DataFrame({"id": range(N), "correct": correct, "source": source})
        for correct, source in ((~RIGHT, "outcome"), (RIGHT, "review"))
    ]
    assert differences(found([first, *labels])["overall"], found([model("m")])["overall"]) == []


def test_versions_can_be_the_two_candidates(run, found):
    frames = [model("m", version="1"), model("m", correct=False, version="2")]
    for new, old in (("m@2", "m@1"), ("2", "1")):
        assert run(frames, "--candidate", new, "--against", old).exit_code == 3
    assert "add --versions" in found(frames)["warnings"][0]


def test_a_request_weighs_the_same_however_many_versions_answered_it(found):
    frames = [model("new", version="1"), model("new", version="2")[:100], model("old")]
    assert found(frames, *PAIR)["head_to_head"]["value"]["difference"] == pytest.approx(0)


def test_only_the_segment_that_fell_is_named(run, found):
    segment = np.array(["a", "[red]b", "c", "d"])[np.arange(N) % 4]
    frames = [model("new", correct=RIGHT & (segment != "[red]b")), model("old", segment=segment)]
    met = found(frames, *PAIR)["head_to_head"]
    assert [each["segment"] for each in met["worse_segments"]] == ["[red]b"]
    shown = run(frames, *PAIR).stdout
    assert "worse in 1 of 4 segments" in shown and "[red]b" in shown


def test_a_fall_in_one_conversation_decides_nothing(found):
    tags = {"tags.chat": np.arange(N) // 40}
    frames = [model("new", correct=RIGHT & (np.arange(N) >= 40), **tags), model("old")]
    assert found(frames, *PAIR)["decision"] == "worse"
    assert found(frames, *PAIR, DRIFT__GROUP_BY="chat")["decision"] == "undecided"


def test_one_group_shows_nothing(run, found):
    frames = [model("new", correct=False), model("old")]
    frames = [frame[:40].assign(**{"tags.chat": "x"}) for frame in frames]
    document = found(frames, *PAIR, DRIFT__GROUP_BY="chat")
    assert document["decision"] == "undecided" and "too few groups" in document["warnings"][0]
    result = run(frames, "--recalibrate", "isotonic", DRIFT__GROUP_BY="chat")
    assert result.exit_code == 1 and "none is left to fit on" in result.stderr


@pytest.mark.parametrize("method", ["temperature", "isotonic"])
def test_recalibration_forgives_bias_whatever_the_order_of_the_rows(found, method):
    sharpened = CHANCE**8 / (CHANCE**8 + (1 - CHANCE) ** 8)
    frames = [model("new", sharpened), model("old")]
    assert found(frames, *PAIR)["decision"] == "worse"
    document = found(frames, *PAIR, "--recalibrate", method)
    assert (document["decision"], document["recalibrated"]) == ("undecided", method)
    assert not any(each["bias_dominates"] for each in document["rankings"][0]["standings"])
    backwards = found([pd.concat(frames)[::-1]], *PAIR, "--recalibrate", method)
    assert values(backwards) == pytest.approx(values(document))


def test_all_bin_counts_are_shown_on_request(run):
    frames = [model("new")[:50], model("old")[:50]]
    usual, every = run(frames).stdout, run(frames, "--all-bins").stdout
    assert "\n20 bins" in usual and "\n2,000 bins" not in usual
    assert "\n2,000 bins" in every and "Rank correlation" in every


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--candidate", "a"], "give --candidate and --against together"),
        (["--candidate", "x", "--against", "a"], "named 'x'; there are a@1, b@1, few"),
        (["--candidate", "1", "--against", "a"], "'1' could be any of a@1, b@1"),
        (["--candidate", "a@1", "--against", "a"], "a@1 can't be compared with itself"),
        (["--candidate", "few", "--against", "a"], "few has 0 labelled requests, and needs 30"),
    ],
)
def test_a_pair_that_cannot_be_compared_is_an_error(run, options, message):
    frames = [model("a", version="1"), model("b", version="1"), model("few", correct=None)]
    result = run([frame[:40] for frame in frames], *options)
    assert result.exit_code == 1 and message in result.stderr
