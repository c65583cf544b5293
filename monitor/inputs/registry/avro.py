"""The Avro codec. fastavro reads each message with the schema that wrote it."""

import json
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from functools import partial
from io import BytesIO
from typing import Any, NoReturn
from uuid import UUID

from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

from monitor.events import Refusal
from monitor.inputs.messages.framing import Codec
from monitor.inputs.registry.avro_vectors import in_bulk
from monitor.inputs.registry.client import SchemaText
from monitor.inputs.registry.values import (
    MAX_DEPTH,
    from_bytes,
    from_decimal,
    from_float32,
    from_float32s,
)

_TOO_DEEP = f"the message is nested over {MAX_DEPTH} levels deep"
_PER_SECOND = {
    f"{zone}timestamp-{unit}": 1_000**power
    for zone in ("", "local-")
    for power, unit in enumerate(("millis", "micros", "nanos"), 1)
}


def _seconds(value: int, schema: Any, _: Any) -> Any:
    return value / schema["per_second"]


def _refuse(value: None, schema: Any, _: Any) -> NoReturn:
    raise Refusal("limit", schema["why"])


#: Logical types of our own, by base type and name. With them, fastavro gives only JSON's values.
_READERS: dict[tuple[str, str], Callable[[Any, Any, Any], Any]] = {
    ("float", ""): lambda value, *_: from_float32(value),
    ("array", "floats"): lambda values, *_: from_float32s(values),
    ("bytes", ""): lambda value, *_: from_bytes(value),
    ("fixed", ""): lambda value, *_: from_bytes(value),
    ("bytes", "decimal"): lambda value, schema, _: from_decimal(value, schema.get("scale", 0)),
    ("fixed", "decimal"): lambda value, schema, _: from_decimal(value, schema.get("scale", 0)),
    ("fixed", "uuid"): lambda value, *_: str(UUID(bytes=value)),
    ("int", "date"): lambda value, *_: str(date(1970, 1, 1) + timedelta(value)),
    ("null", "refused"): _refuse,
    **{("long", name): _seconds for name in _PER_SECOND},
}
LOGICAL_READERS.update({f"{base}-monitor.{name}": read for (base, name), read in _READERS.items()})


def codec(texts: Sequence[SchemaText]) -> Codec:
    """`texts` ends with the schema, after those that it refers to."""
    named: dict[str, Any] = {}
    for text in texts:
        # Only a reader's defaults matter, and fastavro refuses some that registries accept.
        parsed = parse_schema(json.loads(text.text, object_hook=_without_default), named)
    schema = parse_schema(_Rewriter(named).rewritten(parsed, 0))

    return partial(_parse, in_bulk(schema), schema)


def _parse(quick: Any, schema: Any, body: bytes) -> Any:
    try:
        return _read(quick, body)
    except Exception:  # The usual way may still read it, or else says why it can't.
        return _read(schema, body)


def _read(schema: Any, body: bytes) -> Any:
    stream = BytesIO(body)
    try:
        document = schemaless_reader(stream, schema)
    except Refusal:
        raise
    except RecursionError:  # From release 1.15, fastavro's own limit may come just before ours.
        raise Refusal("limit", _TOO_DEEP) from None
    except Exception as error:  # Bad bytes raise many kinds, and their text may quote a value.
        detail = f"the Avro doesn't fit its schema ({type(error).__name__})"
        raise Refusal("format", detail) from None
    if stream.tell() < len(body):
        raise Refusal("format", "the Avro is longer than its schema allows")
    return document


def _without_default(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key != "default"}


def _refused(why: str) -> dict[str, Any]:
    return {"type": "null", "logicalType": "monitor.refused", "why": why}


class _Rewriter:
    """Makes a schema for the same bytes that uses our logical types, and is safe on any input.

    Older releases of fastavro would follow a recursive type until the process crashed, so each
    named type is defined anew for each depth, down to the limit. And fastavro would believe that
    an array has billions of items if they take no bytes, so such an array must be empty.
    """

    def __init__(self, named: dict[str, Any]) -> None:
        self._named = named
        self._defined: set[str] = set()
        self._empty: set[str] = set()

    def rewritten(self, schema: Any, depth: int) -> Any:
        if isinstance(schema, list):
            return [self.rewritten(branch, depth) for branch in schema]
        if isinstance(schema, str):
            schema = self._named.get(schema) or {"type": schema}
        kind = schema["type"]
        if kind in self._named:
            return self.rewritten(kind, depth)
        if depth > MAX_DEPTH:
            return _refused(_TOO_DEEP)
        if kind == "map":
            return {"type": kind, "values": self.rewritten(schema["values"], depth + 1)}
        if kind == "array" and schema["items"] == "float":
            return {"type": kind, "items": "float", "logicalType": "monitor.floats"}
        if kind == "array":
            items = self.rewritten(schema["items"], depth + 1)
            if self._takes_no_bytes(items):
                # The items may define a type that is used later, so they stay in the schema.
                guard = _refused("an array's items have no content")
                fields = [{"name": "guard", "type": guard}, {"name": "item", "type": items}]
                items = {"type": "record", "name": self._new_name(), "fields": fields}
            return {"type": kind, "items": items}
        if kind not in ("record", "error", "enum", "fixed"):
            return self._logical(schema) or kind
        name = f"{schema['name'].replace('.', '__')}_at_{depth}"
        return name if name in self._defined else self._definition(schema, name, depth)

    def _definition(self, schema: dict[str, Any], name: str, depth: int) -> dict[str, Any]:
        self._defined.add(name)
        if schema["type"] == "enum":
            return {"type": "enum", "name": name, "symbols": schema["symbols"]}
        if schema["type"] == "fixed":
            if schema["size"] <= 0:
                self._empty.add(name)
            return {"name": name, "size": schema["size"], **self._logical(schema)}
        fields = [
            {"name": field["name"], "type": self.rewritten(field["type"], depth + 1)}
            for field in schema["fields"]
        ]
        if all(self._takes_no_bytes(field["type"]) for field in fields):
            self._empty.add(name)
        return {"type": "record", "name": name, "fields": fields}

    def _new_name(self) -> str:
        name = f"guard{len(self._defined)}"
        self._defined.add(name)
        return name

    def _takes_no_bytes(self, rewritten: Any) -> bool:
        name = rewritten.get("name") if isinstance(rewritten, dict) else rewritten
        return isinstance(name, str) and (name == "null" or name in self._empty)

    @staticmethod
    def _logical(schema: dict[str, Any]) -> dict[str, Any]:
        """Our logical type for a value, if it needs one. An unknown type is read as its base."""
        base = schema["type"]
        for name in (str(schema.get("logicalType")), ""):
            if (base, name) in _READERS:
                return {
                    "type": base,
                    "logicalType": f"monitor.{name}",
                    "scale": schema.get("scale", 0),
                    "per_second": _PER_SECOND.get(name),
                }
        return {}
