import json
import re

from deploy import generate
from tests.deploy.support import DEPLOY, ROOT, RULES, kustomized, read, rules, run

CASES = DEPLOY / "prometheus/rules_test.yml"
ALERTS = {rule["alert"]: rule for rule in rules() if "alert" in rule}


def check_each(folder, cases, every="1m"):
    """Run each case without the rules that it can't set off, which would take most of the time."""
    groups, files = read(RULES)["groups"], []
    for number, case in enumerate(cases):
        idle = idle_rules(case, [rule for group in groups for rule in group["rules"]])
        kept = [g | {"rules": [rule for rule in g["rules"] if rule not in idle]} for g in groups]
        (folder / f"rules-{number}.yml").write_text(json.dumps({"groups": kept}))
        suite = {
            "rule_files": [f"rules-{number}.yml"],
            "evaluation_interval": every,
            "tests": [case],
        }
        files.append(folder / f"case-{number}.yml")
        files[-1].write_text(json.dumps(suite))
    run("promtool", "test", "rules", *files)


def idle_rules(case, rules):
    """Those that read no series that the case has, or that another rule may record from it."""
    # A rule with one of these words can give a result without naming a series of the case's.
    live = {"absent", "absent_over_time", "vector", "ALERTS", "__name__"}
    live |= {each["series"].partition("{")[0] for each in case["input_series"]}
    while woken := [rule for rule in rules if live & set(re.findall(r"[\w:]+", rule["expr"]))]:
        live |= {rule["record"] for rule in woken if "record" in rule}
        rules = [rule for rule in rules if rule not in woken]
    return rules


def test_promtool_accepts_the_rules():
    run("promtool", "check", "rules", "--lint-fatal", RULES)


def lasts_a_day(case):
    """Such cases are slow, and shorter ones cover their rules, so they are run only as written."""
    return any(int(c["eval_time"].removesuffix("m")) > 1_000 for c in case["alert_rule_test"])


def test_the_cases_pass(tmp_path):
    suite = read(CASES)
    assert (suite["rule_files"], suite["evaluation_interval"]) == ([RULES.name], "1m")
    check_each(tmp_path, suite["tests"])


def test_a_second_worker_changes_no_alert(tmp_path):
    cases = []
    for case in read(CASES)["tests"]:
        series = case["input_series"]
        if not (lasts_a_day(case) or any('instance="b"' in each["series"] for each in series)):
            twins = [
                {**each, "series": each["series"].replace('instance="a"', 'instance="b"')}
                for each in series
            ]
            cases.append({**case, "input_series": series + twins})
    check_each(tmp_path, cases)


def test_a_deployment_in_another_namespace_gets_alerts_of_its_own(tmp_path):
    def twin(alert):
        return {**alert, "exp_labels": {**alert["exp_labels"], "namespace": "other"}}

    cases = []
    for case in read(CASES)["tests"]:
        series, checks = case["input_series"], case["alert_rule_test"]
        if lasts_a_day(case) or any("namespace=" in each["series"] for each in series):
            continue
        twins = [{**s, "series": s["series"].replace("{", '{namespace="other", ')} for s in series]
        both = []
        for check in checks:
            alerts = check.get("exp_alerts", [])
            # The alert that every deployment has vanished belongs to none of them.
            others = [twin(alert) for alert in alerts if "job" in alert["exp_labels"]]
            both.append({**check, "exp_alerts": alerts + others})
        cases.append({**case, "input_series": series + twins, "alert_rule_test": both})
    check_each(tmp_path, cases)


def test_office_hours_are_not_a_stop_but_a_morning_without_traffic_is(tmp_path):
    # The model runs from 09:00 to 17:00 for two days, and fails to start on the third.
    last, values = 0, []
    for time in range(0, 60 * 3_600, 300):
        day, hour = divmod(time / 3_600, 24)
        last = time if day < 2 and 9 <= hour <= 17 else last
        values.append(str(last))
    series = {
        "series": 'monitor_last_seen_timestamp_seconds{model="m"}',
        "values": " ".join(values),
    }
    firing = 'count(count_over_time(ALERTS{alertname="MonitorPredictionsStopped"}[%s]))'
    checks = [
        {"expr": firing % "32h", "eval_time": "57h", "exp_samples": []},
        {"expr": firing % "5m", "eval_time": "59h", "exp_samples": [{"labels": "{}", "value": 1}]},
    ]
    case = {"interval": "5m", "input_series": [series], "promql_expr_test": checks}
    check_each(tmp_path, [case], every="5m")


def test_each_alert_has_a_case_that_is_silent_a_minute_before_it_fires():
    timed = set()
    for case in read(CASES)["tests"]:
        firing = {
            (check["alertname"], int(check["eval_time"].removesuffix("m"))): "exp_alerts" in check
            for check in case["alert_rule_test"]
        }
        for (name, minute), fires in firing.items():
            if fires and firing.get((name, minute - 1)) is False:
                timed.add(name)
    assert timed == ALERTS.keys()


def test_each_alert_links_to_its_entry_in_the_runbook():
    runbook = (ROOT / "docs/runbook.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^### (\w+)$", runbook, re.MULTILINE)) == ALERTS.keys()
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"


def test_the_rules_read_only_metrics_that_exist():
    documented = (ROOT / "docs/reference/metrics.md").read_text(encoding="utf-8")
    used = {name for rule in rules() for name in re.findall(r"(?<!:)\bmonitor_\w+", rule["expr"])}
    assert used
    assert used <= set(re.findall(r"monitor_\w+", documented))


def test_the_operator_gets_the_same_rules():
    written = generate.TARGET.read_text(encoding="utf-8")
    assert written == generate.prometheus_rule(), "run `make generate`"
    assert kustomized("example")["PrometheusRule"]["spec"] == read(RULES)
