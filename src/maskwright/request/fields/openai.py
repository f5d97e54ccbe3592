"""OpenAI's `response_format`, and its counterparts in the Responses API and in Anthropic's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from maskwright.request.constraint import Constraint
from maskwright.request.fields.vllm import structured_value


def find_formats(body: Mapping[str, Any]) -> list[Constraint]:
    return [
        _format(value, field)
        for field, value in (
            ("response_format", body.get("response_format")),
            ("text.format", member(body.get("text"), "format")),
            ("output_config.format", member(body.get("output_config"), "format")),
        )
        if value is not None and (member(value, "type") != "text" or _has_schema(value))
    ]


def member(value: Any, key: str) -> Any:
    """`value[key]`, or `None` where a client sent something of another shape."""
    return value.get(key) if isinstance(value, dict) else None


def _has_schema(value: dict[str, Any]) -> bool:
    return value.get("json_schema") is not None or value.get("schema") is not None


def _format(value: Any, field: str) -> Constraint:
    format_type = member(value, "type")
    if format_type == "json_schema":
        # A chat nests the schema in `json_schema`; the other APIs hold it directly.
        nested = field == "response_format"
        schema = member(value.get("json_schema") if nested else value, "schema")
        place = f"{field}.json_schema.schema" if nested else f"{field}.schema"
        if isinstance(schema, (dict, bool)):
            return Constraint("json_schema", schema, place)
        return Constraint.malformed(value, place, "must be a JSON Schema object")
    if format_type in ("json_object", "text") and _has_schema(value):
        return Constraint.malformed(value, field, 'has a schema, so its `type` must be "json_schema"')
    if format_type == "json_object":
        return structured_value("json_object", True, field)
    if format_type == "structural_tag":
        return Constraint("structural_tag", value, field)
    known = "text, json_object, json_schema or structural_tag"
    return Constraint.malformed(value, field, f"must be an object whose `type` is {known}")
