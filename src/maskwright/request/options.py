"""The options of a JSON Schema, and Lark's `longest_match`, as a server's settings and a request's fields.

Both are worked out from the options' one declaration, so a new option needs no line here.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from maskwright.engine.grammar import Grammar
from maskwright.frontends.json_schema.options import SchemaOptions
from maskwright.frontends.json_schema.source import parse_json
from maskwright.frontends.kinds.grammars import LarkOptions
from maskwright.frontends.options import Option, declared_in
from maskwright.limits import DEFAULT_LIMITS
from maskwright.settings import MustBe, Switch, not_boolean

ARGUMENT_PREFIX = "maskwright_"
"""The start of our keys among a request's arguments for plugins."""
SCHEMA_OPTIONS = declared_in(SchemaOptions)
SERVED_OPTIONS = {**SCHEMA_OPTIONS, "longest_match": declared_in(LarkOptions)["longest_match"]}
NO_CAP = "none"
"""Lifts a cap that is set by default. In a request, `null` only leaves a field out."""

_EXPECTED = {int: "a whole number", str: "a string", dict: "an object, or one as JSON text"}


def _type_of(option: Option) -> Any:
    """Variables hold only text, and vLLM's arguments for plugins only text and numbers."""
    if option.types == (bool,):
        return Switch
    has_cap = option.default is None and int in option.types
    words = (*option.words, *([NO_CAP] if has_cap else []))
    types = [each for each in option.types if not (each is str and option.words)]
    members = [*types, *([Literal[words]] if words else [])]

    def parse(value: Any) -> Any:
        is_json = dict in types and isinstance(value, str)
        return parse_json(value, DEFAULT_LIMITS) if is_json else not_boolean(value)

    expected = " or ".join([*words, *(_EXPECTED.get(each, each.__name__) for each in types)])
    must_be = MustBe(
        expected, before=parse, after=lambda value: None if has_cap and value == NO_CAP else value
    )
    return Annotated[functools.reduce(operator.or_, members), must_be]


OPTION_TYPES = {name: _type_of(option) for name, option in SERVED_OPTIONS.items()}


def check_server_options(options: Mapping[str, Any]) -> None:
    """Raise `GrammarError` at start-up for options that would fail every request."""
    if of_schemas := {name: value for name, value in options.items() if name in SCHEMA_OPTIONS}:
        Grammar.from_json_schema({"type": "null"}, **of_schemas)


def under_defaults(options: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The two options for whitespace exclude each other, so giving either overrides both."""
    spacing = {"whitespace", "whitespace_pattern"}
    overridden = spacing if spacing & options.keys() else ()
    return {**{name: value for name, value in defaults.items() if name not in overridden}, **options}
