"""Writes a JSON Schema from pydantic's core schema, which says more about a type than its own JSON Schema.

A validator that is Python code cannot be enforced. It still runs when the output is read.
"""

from __future__ import annotations

import re
import zoneinfo
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from functools import partial
from typing import Any

from pydantic import ByteSize, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from maskwright.frontends import regex
from maskwright.frontends.json_schema import patterns
from maskwright.frontends.json_schema.keywords import BARE_INTEGER
from maskwright.frontends.json_schema.pydantic_formats import named
from maskwright.frontends.json_schema.pydantic_models import constraints
from maskwright.frontends.json_schema.pydantic_models.compiled_patterns import with_field_patterns
from maskwright.frontends.json_schema.pydantic_models.constraints import Json, also

_NO_SPACE_AT_AN_END = patterns.in_dialect("rust", r"(?s)^(?:\S(?:.*\S)?)?$")
_LARGEST_FLOAT = 1e308
# pydantic reads a number with a point or an exponent through a float, whatever the field's type.
_EXACT_IN_A_FLOAT = 10**15
_LONGEST_EMAIL = 254
_WITH_FIELDS = ("model-fields", "dataclass-args", "typed-dict")
_TIME_TYPES = {"date": date, "time": time, "datetime": datetime, "timedelta": timedelta}
_FORMATS = {
    "email": named("email"),
    "name-email": named("email"),
    "base64": named("base64"),
    "base64url": named("base64", url=True),
    **{f"uuid{version}": named("uuid", version=version) for version in range(1, 9)},
    **{f"ipv{version}": named("ip-address", version=version) for version in (4, 6)},
    "ipvanyaddress": named("ip-address"),
    **{
        f"ipv{version or 'any'}{kind}": named(f"ip-{kind}", version=version)
        for version in (4, 6, None)
        for kind in ("interface", "network")
    },
}
"""Ours, by the format that a type's own hook gives it."""


def generator_for(config: Mapping[str, Any]) -> type[GenerateJsonSchema]:
    """`config` is what holds outside any class: a `TypeAdapter`'s."""
    return type("Generator", (ExactGenerator,), {"config": config})


class ExactGenerator(GenerateJsonSchema):
    config: Mapping[str, Any] = {}
    """That of the innermost class, by which pydantic's validators go."""
    _classes: tuple[Any, ...] = ()
    """The core schemas of the classes that are being written, the innermost last."""

    def generate_inner(self, schema: Any) -> Json:
        if "ref" in schema and any(schema["ref"] == each.get("ref") for each in self._classes):
            # A field's schema that was made again for its pattern has its own copy of a recursive class.
            return self.definition_ref_schema({"type": "definition-ref", "schema_ref": schema["ref"]})
        outer = self.config, self._classes
        self.config = schema.get("config", self.config)
        self._classes += (schema,) if "cls" in schema else ()
        if self._classes and (schema["type"] in _WITH_FIELDS or schema.get("root_model")):
            schema = with_field_patterns(schema, self._classes[-1]["cls"])
        try:
            emitted: Json = super().generate_inner(schema)
        finally:
            self.config, self._classes = outer
        metadata = schema.get("metadata") or {}
        if metadata.get("pydantic_js_functions") or metadata.get("pydantic_js_annotation_functions"):
            _read_own_hook(emitted)
        # Where a constraint does not fit the type below it, pydantic checks it with a function of its own.
        check = schema["function"]["function"] if schema["type"] == "function-after" else None
        if isinstance(check, partial) and check.func.__module__.startswith("pydantic."):
            constraints.apply_late(emitted, check.keywords)
        elif getattr(check, "__self__", None) is ByteSize:
            emitted["anyOf"] = [{"type": "string", "format": named("byte-size")}, *emitted["anyOf"][1:]]
        return emitted

    def _setting(self, schema: Any, name: str, config_name: str | None = None) -> Any:
        return schema.get(name, self.config.get(config_name or name))

    def str_schema(self, schema: Any) -> Json:
        emitted = super().str_schema(schema)
        pattern = schema.get("pattern")
        if isinstance(pattern, re.Pattern):
            emitted["pattern"] = patterns.in_dialect("re", regex.with_flags(pattern))
        elif pattern is not None:
            is_python = self._setting(schema, "regex_engine") == "python-re"
            emitted["pattern"] = patterns.in_dialect("re" if is_python else "rust", pattern)
        for name, keyword in (("min_length", "minLength"), ("max_length", "maxLength")):
            if length := self._setting(schema, name, f"str_{name}"):
                emitted[keyword] = length
        # pydantic checks what is left after stripping.
        is_checked = pattern is not None or emitted.get("minLength")
        if is_checked and self._setting(schema, "strip_whitespace", "str_strip_whitespace"):
            also(emitted, {"pattern": _NO_SPACE_AT_AN_END})
        if schema.get("ascii_only"):
            also(emitted, {"not": {"pattern": constraints.NOT_ASCII}})
        return emitted

    def chain_schema(self, schema: Any) -> Json:
        """pydantic makes a later step of a `pattern` that follows a validator or stands on a union."""
        emitted = super().chain_schema(schema)
        for step in schema["steps"][1:]:
            inner = step.get("schema", {})
            if step["type"] == "function-wrap" and inner.get("type") == "str" and "pattern" in inner:
                emitted = constraints.add(dict(emitted), {"pattern": self.str_schema(inner)["pattern"]})
        return emitted

    def bytes_schema(self, schema: Any) -> Json:
        encoding = self.config.get("val_json_bytes", "utf8")
        if encoding == "base64":
            return {"type": "string", "format": named("base64")}
        if encoding == "hex":
            return {"type": "string", "pattern": "^(?:[0-9A-Fa-f]{2})*$"}
        emitted = super().bytes_schema(schema) | {"format": "binary"}
        return constraints.at_most_bytes(emitted, schema.get("max_length"))

    def int_schema(self, schema: Any) -> Json:
        emitted = super().int_schema(schema)
        bare = {"type": "integer", "format": BARE_INTEGER}
        if self._setting(schema, "strict"):
            return also(emitted, bare)
        bounds = [schema.get(closed, schema.get(open_)) for closed, open_ in (("ge", "gt"), ("le", "lt"))]
        if all(bound is not None and abs(bound) <= _EXACT_IN_A_FLOAT for bound in bounds):
            return emitted
        return also(emitted, {"anyOf": [bare, {"minimum": -_EXACT_IN_A_FLOAT, "maximum": _EXACT_IN_A_FLOAT}]})

    def float_schema(self, schema: Any) -> Json:
        emitted = super().float_schema(schema)
        if self._setting(schema, "allow_inf_nan") is False:
            also(emitted, {"minimum": -_LARGEST_FLOAT, "maximum": _LARGEST_FLOAT})
        return emitted

    def decimal_schema(self, schema: Any) -> Json:
        number = self.float_schema({"type": "float", "allow_inf_nan": False})
        if "multiple_of" in schema:
            also(number, {"minimum": -_EXACT_IN_A_FLOAT, "maximum": _EXACT_IN_A_FLOAT})
        emitted = {"anyOf": [number, {"type": "string", "format": named("decimal")}]}
        return constraints.apply(emitted, schema)

    def fraction_schema(self, schema: Any) -> Json:
        number = self.float_schema({"type": "float", "allow_inf_nan": False})
        if not constraints.BOUNDS.keys().isdisjoint(schema):
            return constraints.apply(number, schema)
        return {"anyOf": [number, {"type": "string", "format": named("fraction")}]}

    def complex_schema(self, schema: Any) -> Json:
        return {"type": "string", "format": named("complex")}

    def date_schema(self, schema: Any) -> Json:
        return _timed(named("date"), schema, dict.fromkeys(("past", "future"), date.today()))

    def time_schema(self, schema: Any) -> Json:
        return _timed(named(f"time{_zone(schema)}"), schema, {})

    def datetime_schema(self, schema: Any) -> Json:
        zone = _zone(schema)
        has_dates = zone != "-aware" and not self._setting(schema, "strict")
        # To the minute, so that requests share a compile. The future leaves time to read the output.
        now = datetime.now().astimezone().replace(second=0, microsecond=0)
        edges = {"past": now, "future": now + timedelta(minutes=2)}
        return _timed(named(f"date-time{zone}", dates=has_dates), schema, edges)

    def timedelta_schema(self, schema: Any) -> Json:
        return _timed(named("duration"), schema, {})

    def uuid_schema(self, schema: Any) -> Json:
        return {"type": "string", "format": named("uuid", version=schema.get("version"))}

    def url_schema(self, schema: Any) -> Json:
        name = named(
            "url",
            schemes=",".join(schema.get("allowed_schemes") or ()) or None,
            host=schema.get("host_required"),
            hosts=schema["type"] == "multi-host-url",
            strict=self._setting(schema, "strict"),
        )
        return constraints.at_most_bytes({"type": "string", "format": name}, schema.get("max_length"))

    multi_host_url_schema = url_schema

    def set_schema(self, schema: Any) -> Json:
        """pydantic drops repeats. Masking one makes a model invent an item, so only a minimum does so."""
        emitted = super().set_schema(schema)
        if schema.get("min_length", 0) < 2:
            del emitted["uniqueItems"]
        return emitted

    frozenset_schema = set_schema

    def dict_schema(self, schema: Any) -> Json:
        emitted = super().dict_schema(schema)
        if "patternProperties" in emitted:
            emitted.setdefault("additionalProperties", False)
        if "keys_schema" in schema:
            emitted.pop("propertyNames", None)
            if keys := self._as_key(self.generate_inner(schema["keys_schema"])):
                emitted["propertyNames"] = keys
        return emitted

    ordered_dict_schema = frozendict_schema = counter_schema = dict_schema

    def _as_key(self, emitted: Json) -> Json:
        """The same values as the keys of an object, which are strings whatever their type."""
        if "$ref" in emitted:
            emitted = self.get_schema_from_definitions(emitted["$ref"]) or {}
        return constraints.as_key(emitted, self._as_key)

    def model_field_schema(self, schema: Any) -> Json:
        alias = schema.get("validation_alias")
        paths = [alias] if isinstance(alias, list) and not isinstance(alias[0], list) else alias
        is_by_name = self.config.get("validate_by_name") or self.config.get("populate_by_name")
        if isinstance(paths, list) and not is_by_name and all(len(path) > 1 for path in paths):
            raise ValueError(f"a field is read only from the nested path {paths[0]}; allow its name too")
        return super().model_field_schema(schema)


def _read_own_hook(emitted: Json) -> None:
    """Some types have no core schema of their own, and can be told only by the JSON Schema that they give."""
    name = emitted.get("format", "")
    if name == "zoneinfo":
        also(emitted, {"enum": sorted(zoneinfo.available_timezones())})
    elif name in _FORMATS:
        emitted["format"] = _FORMATS[name]
        if name.endswith("email"):
            constraints.at_most_bytes(emitted, _LONGEST_EMAIL)


def _zone(schema: Any) -> str:
    zone = schema.get("tz_constraint")
    return "" if zone is None else "-naive" if zone == "naive" else "-aware"


def _timed(name: str, schema: Any, edges: Mapping[str, date]) -> Json:
    """`edges` are where the past ends and the future begins."""
    # pydantic reads a bound as it reads a value, so one may be a text or a number.
    kind = _TIME_TYPES[schema["type"]]
    bounds: Json = {
        key: TypeAdapter(kind).validate_python(schema[key]) for key in constraints.BOUNDS if key in schema
    }
    emitted = constraints.apply({"type": "string", "format": name}, bounds)
    if side := schema.get("now_op"):
        constraints.apply(emitted, {"lt" if side == "past" else "gt": edges[side]})
    return emitted
