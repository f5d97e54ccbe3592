"""A `format` of ours that holds a grammar, so that a custom tool's grammar can travel inside a JSON Schema.

vLLM and SGLang know a custom tool only as a function with one string argument. They copy that function's
schema into the constraint that they build, and any text is a valid `format` to them.
"""

from __future__ import annotations

from typing import Any, NamedTuple

INPUT = "input"
"""The name that hosts give to a custom tool's one argument."""
SYNTAXES = ("lark", "regex")
_PREFIX = "x-maskwright-"


class TextGrammar(NamedTuple):
    syntax: str
    definition: str


def grammar_of(name: object) -> TextGrammar | None:
    """The grammar that a format's name holds, if it is one of these formats."""
    if not (isinstance(name, str) and name.startswith(_PREFIX)):
        return None
    syntax, _, definition = name.removeprefix(_PREFIX).partition(":")
    return TextGrammar(syntax, definition) if syntax in SYNTAXES else None


def parameters(grammar: TextGrammar | None) -> dict[str, Any]:
    """The schema of a custom tool's arguments: one string, which is a text of the grammar if there is one."""
    text = {"type": "string"}
    if grammar is not None:
        text["format"] = f"{_PREFIX}{grammar.syntax}:{grammar.definition}"
    return {"type": "object", "properties": {INPUT: text}, "required": [INPUT], "additionalProperties": False}


def grammar_in(schema: Any) -> TextGrammar | None:
    """The grammar from which `parameters` made this schema, if it did."""
    name = schema
    for key in ("properties", INPUT, "format"):
        name = name.get(key) if isinstance(name, dict) else None
    grammar = grammar_of(name)
    return grammar if grammar and _without_extensions(schema) == parameters(grammar) else None


def _without_extensions(schema: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in schema.items() if not key.startswith("x-")}
