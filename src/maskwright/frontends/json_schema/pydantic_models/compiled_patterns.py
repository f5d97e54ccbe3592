"""Gives a meaning to a compiled regular expression in a type, as in `Annotated[str, re.compile("[0-9]+")]`.

pydantic drops metadata that it does not know, so its core schema has no trace of one. They are looked up in
the annotations instead, and the core schema of each field that has one is made again.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import TypeAdapter
from pydantic_core import core_schema
from typing_extensions import NotRequired, Required, get_type_hints

from maskwright.frontends import regex
from maskwright.frontends.json_schema.pydantic_models.constraints import Json, on_strings
from maskwright.frontends.text_formats import TextGrammar


@dataclass(frozen=True)
class _WholeMatch:
    pattern: re.Pattern[str]

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return core_schema.no_info_before_validator_function(self._check, handler(source))

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Json:
        grammar = TextGrammar("regex", regex.source_of(self.pattern))
        return on_strings(handler(schema), {"format": grammar.format})

    def _check(self, value: Any) -> Any:
        if isinstance(value, str) and not self.pattern.fullmatch(value):
            raise ValueError(f"the text does not match {self.pattern.pattern}")
        return value


def with_patterns(hint: Any) -> Any:
    """The type with its patterns in a form that pydantic enforces; or `hint` itself, if it has none."""
    if isinstance(hint, re.Pattern):
        return Annotated[str, _WholeMatch(hint)]
    origin, old = get_origin(hint), get_args(hint)
    if origin is Annotated:
        marks = (_WholeMatch(each) if isinstance(each, re.Pattern) else each for each in old[1:])
        new = (with_patterns(old[0]), *marks)
    else:
        new = old if origin is Literal else tuple(map(with_patterns, old))
    return with_arguments(hint, new)


def with_arguments(hint: Any, arguments: tuple[Any, ...]) -> Any:
    """A generic type with other arguments; or `hint` itself, if they are the ones that it has."""
    if all(one is other for one, other in zip(get_args(hint), arguments, strict=True)):
        return hint
    generic: Any = Union if get_origin(hint) is UnionType else get_origin(hint)
    return generic[arguments if len(arguments) > 1 else arguments[0]]


def with_field_patterns(schema: Any, owner: Any) -> Any:
    """`schema` is the core schema of the fields of the class `owner`, or that of a root model."""
    hints = {name: with_patterns(hint) for name, hint in _annotations(owner).items() if _has_pattern(hint)}

    def remade(name: str, field: Any) -> Any:
        return _holding(field, TypeAdapter(hints[name]).core_schema) if name in hints else field

    if not hints:
        return schema
    if schema["type"] == "model":
        return remade("root", schema)
    if isinstance(schema["fields"], Mapping):
        return {**schema, "fields": {name: remade(name, field) for name, field in schema["fields"].items()}}
    return {**schema, "fields": [remade(field["name"], field) for field in schema["fields"]]}


def _has_pattern(hint: Any) -> bool:
    return isinstance(hint, re.Pattern) or any(map(_has_pattern, get_args(hint)))


def _annotations(owner: Any) -> dict[str, Any]:
    if (fields := getattr(owner, "__pydantic_fields__", getattr(owner, "model_fields", None))) is not None:
        return {name: field.rebuild_annotation() for name, field in fields.items()}
    hints = getattr(owner, "__annotations__", {})
    with suppress(NameError, TypeError):  # pydantic can also find names that are local to a function.
        hints = get_type_hints(owner, include_extras=True)
    return {name: _unmarked(hint) for name, hint in hints.items()}


def _unmarked(hint: Any) -> Any:
    return get_args(hint)[0] if get_origin(hint) in (Required, NotRequired) else hint


def _holding(field: Any, schema: Any) -> Any:
    """The field keeps its default, by which it is optional."""
    inner = field["schema"]
    return {**field, "schema": {**inner, "schema": schema} if inner["type"] == "default" else schema}
