"""Grafana isn't run. Its queries are, with the variables filled in as it would fill them."""

import json
import math
import re
import signal
import subprocess
import tarfile
import time
from itertools import combinations
from string import Template

import pytest

from grafana import generate
from monitor.demo import SETTINGS
from tests.deploy.support import ROOT, read, run
from tests.services import Deployment, Prometheus, released, wait_for

BOARDS = {
    path.stem: json.loads(path.read_text(encoding="utf-8"))
    for path in sorted(generate.FOLDER.glob("*.json"))
}
PANELS = [(name, p) for name, b in BOARDS.items() for p in b["panels"] if p["type"] != "row"]
QUERIES = {
    f"{name}: {panel['title']} ({target['refId']})": target["expr"]
    for name, panel in PANELS
    for target in panel["targets"]
} | {
    f"{name}: {annotation['name']}": annotation["expr"]
    for name, board in BOARDS.items()
    for annotation in board["annotations"].get("list", ())
}
VARIABLES = {v["name"]: v for board in BOARDS.values() for v in board["templating"]["list"]}

SCRAPE_EVERY = 2

#: Metrics that differ from worker to worker. All others repeat what is in Redis.
OWN = re.compile(r"monitor_worker_(?!redis_(memory|evicted|may))|monitor_snapshot_|process_|\bup\{")


def test_the_committed_dashboards_are_current():
    written = {path.name: path.read_text(encoding="utf-8") for path in generate.FOLDER.iterdir()}
    assert written == generate.dashboards(), "run `make generate`"


def test_each_panel_is_a_core_one_with_a_title_a_description_and_a_unit():
    for name, panel in PANELS:
        where = f"{name}: {panel['title']}"
        assert panel["type"] in ("stat", "table", "timeseries", "trend"), where
        assert panel["title"] and panel["description"], where
        assert panel["fieldConfig"]["defaults"]["unit"], where
        assert panel["datasource"]["uid"] == "${datasource}", where
        declared = {variable["name"] for variable in BOARDS[name]["templating"]["list"]}
        for target in panel["targets"]:
            used = set(Template(target["expr"]).get_identifiers())
            assert {"job", "namespace"} <= used, where
            assert used <= declared | {"__rate_interval"}, where
            assert set(re.findall(r"\[(.*?)\]", target["expr"])) <= {"$__rate_interval"}, where


def test_no_panels_overlap():
    def cells(panel):
        x, y, w, h = (panel["gridPos"][key] for key in "xywh")
        assert x + w <= 24
        return {(across, down) for across in range(x, x + w) for down in range(y, y + h)}

    for board in BOARDS.values():
        for one, other in combinations(map(cells, board["panels"]), 2):
            assert not one & other


class Viewer:
    """Asks Prometheus what Grafana would. The job `both` has the two workers, and others one."""

    def __init__(self, prometheus):
        self.prometheus = prometheus
        self.moment = None

    def hold(self):
        """Read at one recent moment when every scrape had worked. Under load, some time out."""

        def whole():
            self.moment = time.time() - SCRAPE_EVERY
            return self.read("count(monitor_snapshot_stale == 0) == 4")

        wait_for(whole, "a scrape of both workers")

    def fill(self, text, **chosen):
        defaults = {
            "job": "both",
            "namespace": "",
            "segment": VARIABLES["segment"]["allValue"],
            "window": VARIABLES["window"]["current"]["value"],
            "__rate_interval": "1h",
        }
        return Template(text).substitute(defaults | chosen)

    def choices(self, variable, **chosen):
        query = re.fullmatch(r"label_values\((.+), (\w+)\)", VARIABLES[variable]["query"])
        match = {"match[]": self.fill(query[1], **chosen)}
        return self.prometheus.api(f"/api/v1/label/{query[2]}/values", **match)["data"]

    def read(self, query, **chosen):
        """Each series' value, by its labels."""
        asked = {"query": self.fill(query, **chosen), "time": self.moment}
        return {
            frozenset(series["metric"].items()): value
            for series in self.prometheus.api("/api/v1/query", **asked)["data"]["result"]
            if math.isfinite(value := float(series["value"][1]))
        }

    def empty(self, names):
        """Those of the queries that have data for no model."""
        models = self.choices("model")
        return [n for n in names if not any(self.read(QUERIES[n], model=m) for m in models)]


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, kafka, redis_url):
    folder = tmp_path_factory.mktemp("dashboards")
    # The demo promises no error rate, and one panel shows a promise.
    settings = SETTINGS.read_text() + "[models.parcel-vision.routing]\nmax_error = 0.5\n"
    with Deployment(folder, kafka, redis_url, settings, drift__step=1) as made:
        yield made


@pytest.fixture(scope="module")
def viewer(deployment):
    """Runs the demo until every query has had time to show data, and lets the workers settle."""
    first, second = (deployment.worker(wait=False) for _ in range(2))
    jobs = {"both": [first, second], "first": [first], "second": [second]}
    scrapes = [
        {"job_name": job, "static_configs": [{"targets": [worker.address for worker in workers]}]}
        for job, workers in jobs.items()
    ]
    config = {"global": {"scrape_interval": f"{SCRAPE_EVERY}s"}, "scrape_configs": scrapes}
    with Prometheus(deployment.folder / "prometheus", config=config) as server:
        viewer, waiting = Viewer(server), list(QUERIES)
        wait_for(lambda: len(server.query("monitor_worker_partitions == 4")) == 4, "the workers")

        def filled():
            viewer.hold()
            waiting[:] = viewer.empty(waiting)
            return not waiting or demo.poll() is not None

        command = [deployment.program, "demo", "--kafka", "--history", "10m", "--duration", "90s"]
        with subprocess.Popen(command, env=deployment.environment()) as demo:
            try:
                wait_for(filled, "the demo to end", timeout=300, every=2)
            finally:
                demo.send_signal(signal.SIGTERM)
        deployment.drain()
        viewer.hold()
        yield viewer


def test_every_query_returns_data(viewer):
    assert viewer.empty(QUERIES) == []


def test_the_variables_offer_what_there_is(viewer):
    assert viewer.choices("job") == ["both", "first", "second"]
    assert viewer.choices("namespace") == []
    assert viewer.choices("model") == ["fraud", "parcel-vision", "support-llm"]
    assert viewer.choices("segment", model="parcel-vision") == ["belt", "dock"]
    assert {name for name, v in VARIABLES.items() if v["type"] == "query"} == {
        "job",
        "namespace",
        "model",
        "segment",
    }
    for window in VARIABLES["window"]["query"].split(","):
        assert viewer.read(QUERIES["model: Predictions (A)"], model="fraud", window=window)


def test_the_tables_columns_join_on_the_same_labels(viewer):
    for name, panel in PANELS:
        if panel["type"] in ("table", "trend"):
            found = {
                frozenset(dict(labels))
                for target in panel["targets"]
                for model in viewer.choices("model")
                for labels in viewer.read(target["expr"], model=model)
            }
            assert len(found) == 1, f"{name}: {panel['title']}"


def test_no_figure_counts_a_replica_twice(viewer):
    cases = [
        (name, model)
        for name, query in QUERIES.items()
        for model in (viewer.choices("model") if "$model" in query else [""])
        if not OWN.search(query)
    ]

    def differs(name, model):
        one, two = (viewer.read(QUERIES[name], model=model, job=job) for job in ("first", "both"))
        # A rate or an age depends on just when each job's scrapes fell.
        moves = re.search(r"rate\(|_age_", QUERIES[name])
        return two != pytest.approx(one, rel=0.3 if moves else 1e-6)

    # The workers evaluate at different moments, so a window that has just moved differs briefly.
    deadline = time.monotonic() + 90
    while (cases := [case for case in cases if differs(*case)]) and time.monotonic() < deadline:
        time.sleep(1)
        viewer.hold()
    assert cases == []


def test_the_numbers_shown_are_the_true_ones(viewer, deployment):
    def shown(name, **chosen):
        return sum(viewer.read(QUERIES[name], **chosen).values())

    def predictions(**chosen):
        return shown("model: Predictions (A)", model="parcel-vision", window="all", **chosen)

    report = deployment.report()["models"]["parcel-vision"]
    wait_for(lambda: viewer.hold() or predictions() == report["predictions"], "an evaluation")
    assert predictions(segment="dock") == report["segments"]["dock"]["predictions"]
    assert shown("fleet: Models (A)") == 3
    assert shown("worker: Workers (A)") == 2
    assert shown("worker: Partitions (A)") == 8
    topics = [deployment.topics[role] for role in ("predictions", "labels")]
    messages = sum(deployment.kafka.end_offsets(*topics).values())
    assert shown("worker: Throughput (A)") * 3_600 == pytest.approx(messages, rel=0.2)


#: Each deployment's job and namespace, and what its values are multiplied by.
SHARING = [("shared", "one", 1), ("shared", "two", 3), ("only-one", "", 1), ("only-two", "", 3)]


@pytest.fixture(scope="module")
def shared(viewer, tmp_path_factory):
    """A Prometheus in which copies of a real worker's series were scraped once a minute."""
    folder, end = tmp_path_factory.mktemp("shared"), int(time.time()) - 60
    names = "|".join(set(re.findall(r"(\w+)\{", " ".join(QUERIES.values()))))
    selector = f'{{__name__=~"{names}|monitor_snapshot_stale", job="first"}}'
    found = viewer.prometheus.api("/api/v1/query", query=selector, time=viewer.moment)
    lines = []
    for series in found["data"]["result"]:
        name, value = series["metric"].pop("__name__"), float(series["value"][1])
        for job, namespace, scale in SHARING:
            labels = series["metric"] | {"job": job, "namespace": namespace}
            text = ",".join(f"{key}={json.dumps(each)}" for key, each in labels.items() if each)
            for minute in range(1, 6):
                growth = minute if name.endswith(("_total", "_bucket")) else 1
                lines.append(f"{name}{{{text}}} {value * scale * growth} {end - 60 * (5 - minute)}")
    (folder / "samples").write_text("\n".join([*lines, "# EOF\n"]))
    run(
        "promtool", "tsdb", "create-blocks-from", "openmetrics", folder / "samples", folder / "data"
    )
    with Prometheus(folder) as server:
        made = Viewer(server)
        made.moment = end + 30
        yield made


@pytest.fixture(scope="module")
def released_boards(tmp_path_factory):
    archive = tmp_path_factory.mktemp("released") / "dashboards.tar"
    released.export(archive, "grafana/dashboards")
    with tarfile.open(archive) as files:
        return [json.load(files.extractfile(each)) for each in files if each.isfile()]


def targets(boards):
    """Each query of the panels and the annotations, with its title."""
    for board in boards:
        for panel in board["panels"]:
            yield from ((panel["title"], target) for target in panel.get("targets", ()))
        yield from ((each["name"], each) for each in board["annotations"].get("list", ()))


def test_two_namespaces_show_what_each_would_alone(shared, released_boards):
    def values(target, **chosen):
        return sorted(shared.read(target["expr"], model="parcel-vision", **chosen).values())

    def blended(chosen):
        return {
            title
            for title, target in chosen
            for namespace in ("one", "two")
            if values(target, job="shared", namespace=namespace)
            != pytest.approx(values(target, job=f"only-{namespace}"))
        }

    assert shared.choices("namespace", job="shared") == ["one", "two"]
    assert shared.choices("namespace", job="only-one") == []
    assert blended(targets(BOARDS.values())) == set()
    faulty = {"Predictions", "Accuracy", "Workers"}
    assert blended(each for each in targets(released_boards) if each[0] in faulty) == faulty


# None stands for a data source that was added by hand, for which Grafana assumes 15 seconds.
@pytest.mark.parametrize("source", ["grafana/provisioning/datasources/prometheus.yml", None])
def test_no_rate_is_blank_when_scrapes_are_a_minute_apart(shared, released_boards, source):
    assumed = read(ROOT / source)["datasources"][0]["jsonData"]["timeInterval"] if source else "15s"

    def rate_interval(target):
        """Grafana's `calculateRateInterval`, when zoomed in as far as the step allows."""
        step = target.get("interval") or assumed
        return f"{4 * int(step[:-1])}{step[-1]}"

    def blank(boards):
        return {
            title
            for title, target in targets(boards)
            if "rate(" in target["expr"]
            and not shared.read(
                target["expr"], job="only-one", __rate_interval=rate_interval(target)
            )
        }

    assert blank(BOARDS.values()) == set()
    assert len(blank(released_boards)) == 8
