"""What a scrape would show of a snapshot."""

import zlib

from prometheus_client.parser import text_string_to_metric_families

from monitor.drift.status import ModelDrift
from monitor.evaluation.snapshot import ModelFigures
from monitor.outputs.prometheus import Exposition


def exposition(snapshot):
    text, calibration = Exposition(), snapshot.settings.calibration
    for name, view in snapshot.models.items():
        text.add(ModelFigures(view, snapshot.drift.models.get(name, ModelDrift()), calibration))
    return b"".join(map(zlib.decompress, text.finish(snapshot)))


def families(group, snapshot):
    """Those of one group of the catalogue."""
    names = {metric.name for metric in group.metrics}
    found = text_string_to_metric_families(exposition(snapshot).decode())
    return [family for family in found if family.samples[0].name in names]
