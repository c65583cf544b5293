"""The JSON report's public shape, from which docs/reference/report.md is generated. Start at `top`.

Fields may be added. Never rename, retype or remove one. Each is read from the internal attribute
of the same name; if that is renamed, point to it with `Field(validation_alias=...)`.
"""

from monitor.outputs.report_schema.drift import AlertReport
from monitor.outputs.report_schema.top import JsonReport

__all__ = ["AlertReport", "JsonReport"]
