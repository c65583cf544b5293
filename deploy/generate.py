"""`make generate`: the alert rules again, in the Prometheus Operator's form."""

from pathlib import Path
from textwrap import indent

SOURCE = Path(__file__).parent / "prometheus/rules.yml"
TARGET = Path(__file__).parent / "kubernetes/prometheus-operator/rules.yaml"

_HEADER = """\
# Written by `make generate` from deploy/prometheus/rules.yml. Edit that file.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: confidence-monitor
  labels:
    app.kubernetes.io/name: confidence-monitor
spec:
"""


def prometheus_rule() -> str:
    rules = SOURCE.read_text(encoding="utf-8")
    return _HEADER + indent(rules[rules.index("groups:\n") :], "  ")


if __name__ == "__main__":
    TARGET.write_text(prometheus_rule(), encoding="utf-8")
