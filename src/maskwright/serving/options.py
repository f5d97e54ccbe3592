"""The options of a JSON Schema, and Lark's `longest_match`, as a server's settings and a request's fields.

Both are worked out from the options' one declaration, so a new option needs no line here.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from maskwright.engine.grammar import Grammar
from maskwright.errors import GrammarError
from maskwright.frontends.json_schema.options import SchemaOptions
from maskwright.frontends.json_schema.source import parse_json
from maskwright.frontends.kinds.grammars import LarkOptions
from maskwright.frontends.options import Option, declared_in
from maskwright.limits import DEFAULT_LIMITS
from maskwright.settings import Check, Unfit, number_in, shown, switch

ARGUMENT_PREFIX = "maskwright_"
"""The start of our keys among a request's arguments for plugins."""
ARGUMENT_FIELDS = ("vllm_xargs", "custom_params")
SCHEMA_OPTIONS = declared_in(SchemaOptions)
SERVED_OPTIONS = {**SCHEMA_OPTIONS, "longest_match": declared_in(LarkOptions)["longest_match"]}
NO_CAP = "none"
"""Lifts a cap that is set by default. In a request, `null` only leaves a field out."""

_EXPECTED = {int: "a whole number", str: "a string", dict: "an object, or one as JSON text"}


def _check_of(option: Option) -> Check:
    """Variables hold only text, and vLLM's arguments for plugins only text and numbers."""
    if option.types == (bool,):
        return switch
    words = (*option.words, *([NO_CAP] if option.default is None and int in option.types else []))
    types = [each for each in option.types if not (each is str and option.words)]

    def check(value: Any) -> Any:
        if isinstance(value, str) and value in words:
            return value if value in option.words else None
        read = number_in(value, int) if int in types else value
        if dict in types and isinstance(value, str):
            with contextlib.suppress(GrammarError):
                read = parse_json(value, DEFAULT_LIMITS)
        if type(read) not in types:
            expected = [*words, *(_EXPECTED.get(each, each.__name__) for each in types)]
            raise Unfit(f"{' or '.join(expected)}, not {shown(value)}")
        return read

    return check


OPTION_CHECKS = {name: _check_of(option) for name, option in SERVED_OPTIONS.items()}


class Requested(NamedTuple):
    """An option in a request, not yet checked."""

    name: str
    field: str
    value: Any


def requested_in(body: Mapping[str, Any], argument_fields: Iterable[str]) -> Iterator[Requested]:
    """The options in `structured_outputs`, and those among the arguments for plugins."""
    for field in ("structured_outputs", *argument_fields):
        if (holder := body.get(field)) and isinstance(holder, Mapping):
            prefix = "" if field == "structured_outputs" else ARGUMENT_PREFIX
            for name in SERVED_OPTIONS:
                if holder.get(prefix + name) is not None:
                    yield Requested(name, f"{field}.{prefix}{name}", holder[prefix + name])


def check_server_options(options: Mapping[str, Any]) -> None:
    """Raise `GrammarError` at start-up for options that would fail every request."""
    if of_schemas := {name: value for name, value in options.items() if name in SCHEMA_OPTIONS}:
        Grammar.from_json_schema({"type": "null"}, **of_schemas)


def under_defaults(options: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The two options for whitespace exclude each other, so giving either overrides both."""
    spacing = {"whitespace", "whitespace_pattern"}
    overridden = spacing if spacing & options.keys() else ()
    return {**{name: value for name, value in defaults.items() if name not in overridden}, **options}
