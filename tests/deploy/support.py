"""The deployment files, as their own tools read them."""

import json
import subprocess
from functools import cache
from pathlib import Path

import yaml

from tests.services import tool

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
RULES = DEPLOY / "prometheus/rules.yml"


def run(name, *arguments):
    done = subprocess.run([tool(name), *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def read(path):
    return yaml.safe_load(path.read_text(encoding="utf-8"))


def rules():
    return [rule for group in read(RULES)["groups"] for rule in group["rules"]]


def check_rules(folder, cases):
    """Run promtool's unit tests on the shipped rules."""
    file = folder / "cases.yml"
    suite = {"rule_files": [str(RULES)], "evaluation_interval": "1m", "tests": cases}
    file.write_text(json.dumps(suite))
    run("promtool", "test", "rules", file)


@cache
def compose():
    """The Compose stack's services, with every default filled in."""
    file = DEPLOY / "compose.yaml"
    return yaml.safe_load(run("docker-compose", "--file", file, "config"))["services"]


def mounted(service, path):
    """The file in the repository that a Compose service sees at `path`."""
    [source] = [each["source"] for each in compose()[service]["volumes"] if each["target"] == path]
    return Path(source)


@cache
def kustomized(folder):
    """The objects that a Kustomize folder gives, by kind."""
    text = run("kubectl", "kustomize", DEPLOY / "kubernetes" / folder)
    return {each["kind"]: each for each in yaml.safe_load_all(text)}
