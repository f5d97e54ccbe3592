"""A `format` of ours that holds a grammar, so that the grammar can travel inside a JSON Schema.

vLLM and SGLang know a custom tool only as a function with one string argument. They copy that function's
schema into the constraint that they build, and any text is a valid `format` to them. A field of a
pydantic class gets its grammar in the same way.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from maskwright.ir.nodes import Node
from maskwright.limits import Work

INPUT = "input"
"""The name that hosts give to a custom tool's one argument."""
SYNTAXES = ("lark", "regex")
"""Those of a custom tool."""
RECIPE = "grammar"
"""The syntax of a whole `Grammar`, which `compiler.embedded` writes and reads."""
READERS: dict[str, Callable[[str, Work], Node]] = {}
"""The compiler puts its reader here. No front end can import it, since it imports all of them."""
_PREFIX = "x-maskwright-"


class TextGrammar(NamedTuple):
    syntax: str
    definition: str

    @property
    def format(self) -> str:
        return f"{_PREFIX}{self.syntax}:{self.definition}"


def grammar_of(name: object) -> TextGrammar | None:
    """The grammar that a format's name holds, if it is one of these formats."""
    if not (isinstance(name, str) and name.startswith(_PREFIX)):
        return None
    syntax, _, definition = name.removeprefix(_PREFIX).partition(":")
    return TextGrammar(syntax, definition) if syntax in (*SYNTAXES, RECIPE) else None


def parameters(grammar: TextGrammar | None) -> dict[str, Any]:
    """The schema of a custom tool's arguments: one string, which is a text of the grammar if there is one."""
    text = {"type": "string"}
    if grammar is not None:
        text["format"] = grammar.format
    return {"type": "object", "properties": {INPUT: text}, "required": [INPUT], "additionalProperties": False}


def grammar_in(schema: Any) -> TextGrammar | None:
    """The grammar from which `parameters` made this schema, if it did."""
    name = schema
    for key in ("properties", INPUT, "format"):
        name = name.get(key) if isinstance(name, dict) else None
    grammar = grammar_of(name)
    if grammar is None or grammar.syntax not in SYNTAXES:
        return None
    return grammar if _without_extensions(schema) == parameters(grammar) else None


def _without_extensions(schema: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in schema.items() if not key.startswith("x-")}
