"""The tables of report.md, and report.schema.json, from the JSON report's schema."""

import json
import re
from collections.abc import Iterator
from typing import Any

from docs.generate.markdown import code, section
from monitor.openapi.document import UntitledSchema
from monitor.outputs.report_schema.figures import FiguresReport
from monitor.outputs.report_schema.top import JsonReport

Schema = dict[str, Any]

#: Models, segments and versions share these fields, which the page lists once.
_FIGURES = FiguresReport.model_fields.keys()


def schema() -> Schema:
    generated = JsonReport.model_json_schema(schema_generator=UntitledSchema)
    return {"$schema": UntitledSchema.schema_dialect, **generated}


def schema_file() -> str:
    return json.dumps(schema(), indent=1, ensure_ascii=False) + "\n"


def tables() -> str:
    root = schema()
    objects = {root["title"]: root, **root["$defs"]}
    order = dict.fromkeys(_reachable(root["title"], objects))
    return "".join(_object(objects[name]) for name in order)


def _reachable(name: str, objects: dict[str, Schema]) -> Iterator[str]:
    """An object and those inside it, in the order in which a reader meets them."""
    yield name
    fields = objects[name]["properties"]
    if _extends_figures(fields):
        yield from _reachable(FiguresReport.__name__, objects)
    for inner in re.findall(r"#/\$defs/(\w+)", json.dumps(fields)):
        yield from _reachable(inner, objects)


def _object(described: Schema) -> str:
    name, note, fields = described["title"], described["description"], described["properties"]
    if _extends_figures(fields):
        note += f" It also has every field of {_link(FiguresReport.__name__)}."
        fields = {key: field for key, field in fields.items() if key not in _FIGURES}
    rows = [(f"`{key}`", _type(field), field["description"]) for key, field in fields.items()]
    return section(_heading(name), note, ("Field", "Type", "Meaning"), rows)


def _extends_figures(fields: Schema) -> bool:
    return fields.keys() > _FIGURES


def _type(field: Schema) -> str:
    match field:
        case {"$ref": reference}:
            return _link(reference.rpartition("/")[2])
        case {"anyOf": choices}:
            return " or ".join(map(_type, choices))
        case {"enum": values}:
            return code(values)
        case {"items": item}:
            return f"list of {_type(item)}"
        case {"additionalProperties": value}:
            return f"map of {_type(value)}"
    return str(field["type"])


def _heading(name: str) -> str:
    """`OtherLabelsReport` is headed "Other labels"."""
    if name == JsonReport.__name__:
        return "Top level"
    return " ".join(re.findall("[A-Z][a-z]*", name.removesuffix("Report"))).capitalize()


def _link(name: str) -> str:
    heading = _heading(name)
    return f"[{heading}](#{heading.lower().replace(' ', '-')})"
