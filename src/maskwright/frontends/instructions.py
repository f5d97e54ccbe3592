"""The words in which each kind of constraint is put to a model. docs/answers.md says how they were chosen."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from maskwright.frontends.json_schema.outline import MAX_CHARACTERS, listed, one_line, outline
from maskwright.limits import Work

# Half a grammar or half a pattern would mislead, so a longer one is not shown at all.
_MAX_QUOTED = 2000
_OPTIONAL = "Only if the request mentions them:"


def for_schema(schema: Any, documents: Mapping[str, Any] | None, work: Work) -> str:
    summary, description, fields, values = outline(schema, documents, work)
    form = {"object": "a JSON object", "any value": "JSON"}.get(summary, f"JSON ({summary})")
    lines = [f"Answer the request with {form}."]
    if description:
        lines += ["", f"Purpose: {description}"]
    # Under a heading of their own, optional fields are filled with made-up values less often.
    for heading, is_optional in (("Values:" if values else "Fields:", False), (_OPTIONAL, True)):
        if group := [
            field._replace(is_optional=False) for field in fields if field.is_optional == is_optional
        ]:
            lines += ["", heading, *(line for field in group for line in field.lines())]
    return _cut(lines)


def field_names(schema: Any, documents: Mapping[str, Any] | None, work: Work) -> list[str]:
    """Those of the fields that `for_schema` lists first."""
    return [field.name for field in outline(schema, documents, work).fields]


def for_tools(tools: Any, documents: Mapping[str, Any] | None, work: Work) -> str:
    lines = []
    for tool in tools if isinstance(tools, list) else ():
        function = tool.get("function", tool) if isinstance(tool, dict) else None
        if isinstance(function, dict) and (name := one_line(function.get("name"))):
            description = one_line(function.get("description"))
            lines.append(f"- {name}: {description}" if description else f"- {name}")
            if isinstance(function.get("parameters"), dict):
                fields = outline(function["parameters"], documents, work).fields
                lines += ["  " + line for field in fields for line in field.lines()]
        if sum(map(len, lines)) > MAX_CHARACTERS:
            break
    return _cut(["You can call these tools, with these arguments:", *lines]) if lines else ""


def for_choices(choices: Sequence[str]) -> str:
    return f"Answer the request with exactly one of {labels}." if (labels := listed(choices)) else ""


def after_reasoning(instruction: str, end: str) -> str:
    """Told only what to answer, a model writes that at once, inside its thought."""
    return instruction and f"First think step by step in plain words, and end with {end}. Then: {instruction}"


def quoting(what: str, source: str) -> str:
    return (
        f"Answer the request with text that matches this {what}:\n{source.strip()}"
        if len(source) <= _MAX_QUOTED
        else ""
    )


def _cut(lines: list[str]) -> str:
    """As many whole lines as fit."""
    text = "\n".join(lines)
    return text if len(text) <= MAX_CHARACTERS else text[:MAX_CHARACTERS].rpartition("\n")[0]
