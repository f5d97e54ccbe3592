"""The options of a JSON Schema constraint."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Annotated, Any, Literal, cast

from maskwright.errors import GrammarError
from maskwright.frontends.options import About, WritingOption, declared_in, defaults_in

_MAX_INDENT = 16


class SchemaOptions(WritingOption, total=False):
    """Each is described in docs/json-schema.md."""

    property_order: Annotated[
        Literal["required", "declared", "any"],
        About(
            "required",
            "which keys keep their order: the required ones, all that are declared, or none",
            first_default="declared",
        ),
    ]
    whitespace: Annotated[
        Literal["flexible", "compact"] | int, About("flexible", "flexible, compact, or an indent")
    ]
    whitespace_pattern: Annotated[str | None, About(None, "a regular expression for each gap")]
    extra_keys: Annotated[bool, About(True, "allow keys that an object does not list", when_writing=False)]
    ascii_escapes: Annotated[
        bool | None,
        About(
            None,
            "allow escapes of printable ASCII; for writing, by default not under a pattern",
            first_default=True,
        ),
    ]
    max_digits: Annotated[int | None, About(None, "cap the digits of a number")]
    max_string_length: Annotated[int | None, About(None, "cap the length of a string")]
    max_items: Annotated[int | None, About(None, "cap the items of an array")]
    lenient: Annotated[bool, About(False, "drop what cannot be enforced, with a warning")]
    documents: Annotated[Mapping[str, Any] | None, About(None, "the schemas that a $ref may name, by URI")]
    quote_from: Annotated[str | None, About(None, "the text in which each x-quote string must stand")]


class CompileOptions(SchemaOptions, total=False):
    """What one compile runs with: every public option, and three that only tool-call formats set."""

    is_call: Annotated[bool, About(False, "the schema is that of a tool's arguments")]
    excludes: Annotated[tuple[str, ...], About((), "texts that no string or key may contain")]
    markup: Annotated[str | None, About(None, "the same as a regular expression: what ends an XML value")]


_DEFAULTS = defaults_in(CompileOptions)
_DEFAULT_OPTIONS = cast(CompileOptions, MappingProxyType(_DEFAULTS))
_ORDERS = declared_in(CompileOptions)["property_order"].words
_FLAGS = frozenset({"extra_keys", "ascii_escapes", "lenient"})
_LEAST_CAPS = {"max_digits": 1, "max_string_length": 0, "max_items": 0}


def completed(given: Mapping[str, Any]) -> CompileOptions:
    """`given` and the defaults of the rest. Raises `GrammarError` for a value that is out of range."""
    if not given:
        return _DEFAULT_OPTIONS
    options = cast(CompileOptions, {**_DEFAULTS, **given})
    if len(options) > len(_DEFAULTS):
        raise TypeError(f"there is no option {min(given.keys() - _DEFAULTS.keys())!r}")
    for name, value in given.items():
        if value is not _DEFAULTS[name] and (expected := _expected(name, value, options)):
            raise GrammarError(f"the option {name} must be {expected}")
    return options


def _expected(name: str, value: Any, options: CompileOptions) -> str | None:
    """What the option must be, if it is not."""
    if name in _FLAGS and not isinstance(value, bool):
        return "True or False"
    if name in _LEAST_CAPS and not (type(value) is int and value >= _LEAST_CAPS[name]):
        return f"an integer from {_LEAST_CAPS[name]}"
    if name == "property_order" and value not in _ORDERS:
        return " or ".join(f'"{order}"' for order in _ORDERS)
    if name == "whitespace" and value != "flexible":
        if value != "compact" and not (type(value) is int and 0 <= value <= _MAX_INDENT):
            return f'"flexible", "compact" or an indent from 0 to {_MAX_INDENT}'
        if options["whitespace_pattern"] is not None:
            return "left out beside whitespace_pattern"
    if name == "whitespace_pattern" and not isinstance(value, str):
        return "a regular expression"
    if name == "documents" and not (
        isinstance(value, Mapping) and all(isinstance(key, str) for key in value)
    ):
        return "a mapping from URIs to schemas"
    return None
