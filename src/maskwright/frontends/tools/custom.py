"""A custom tool takes one text, which a Lark grammar or a regular expression may constrain."""

from __future__ import annotations

from typing import Any

from maskwright.frontends import text_formats
from maskwright.frontends.structural_tag.fields import Fields, unknown


def enforced_parameters(tool_format: Any, pointer: str = "/format") -> dict[str, Any]:
    """The schema that holds a custom tool's argument to its `format`, given as JSON data or `None`.

    Put it into a host's constraint as the tool's `parameters`, unchanged. `pointer` is for errors.
    """
    grammar = None if tool_format is None else grammar_in(Fields(tool_format, pointer))
    if grammar is None:
        return text_formats.parameters(None)
    syntax = grammar.get("syntax", str)
    if syntax not in text_formats.SYNTAXES:
        raise grammar.error(unknown("syntax", syntax, text_formats.SYNTAXES), "syntax")
    return text_formats.parameters(text_formats.TextGrammar(syntax, grammar.get("definition", str)))


def grammar_in(tool_format: Fields) -> Fields | None:
    """The part that has `syntax` and `definition`, unless the tool takes any text."""
    kind = tool_format.get("type", str)
    if kind not in ("text", "grammar"):
        raise tool_format.error(unknown("format", kind, ("text", "grammar")), "type")
    return None if kind == "text" else tool_format.unwrapped("grammar")
