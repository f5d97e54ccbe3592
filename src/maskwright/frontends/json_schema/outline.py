"""Describes a schema as a list of fields, which small models follow far better than the schema's own JSON.

The outline only advises: the mask enforces the schema whatever is said here. So it leaves out what would not
help a model to choose its values, such as negations and conditions, and stops when it has grown long.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from maskwright.frontends import text_formats
from maskwright.frontends.json_schema import pydantic_formats
from maskwright.frontends.json_schema.keywords import REFERENCES
from maskwright.frontends.json_schema.patterns import as_written
from maskwright.frontends.json_schema.references import ROOT, Resolver, Target, Unresolved
from maskwright.limits import Work

# An instruction shares the model's context with the question, and costs time at every request.
_MAX_SUBSCHEMAS = 400
_MAX_DEPTH = 8
_MAX_BRANCHES = 50
_MAX_TEXT = 500
MAX_CHARACTERS = 8000
_MAX_LIST_CHARACTERS = 6000

_TYPE_NAMES = {"boolean": "true or false"}
_FORMAT_NAMES = {
    "date": "a date as YYYY-MM-DD",
    "time": "a time as hh:mm:ssZ",
    "date-time": "a date and time as YYYY-MM-DDThh:mm:ssZ",
    "duration": "an ISO 8601 duration",
    "email": "an email address",
}
_BOUNDS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "above {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "below {}",
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
}


class Outline(NamedTuple):
    summary: str
    """The type and the limits of a value, as a phrase."""
    description: str = ""
    fields: tuple[Field, ...] = ()
    """Its own, or those of its items; or those of its `values` that have a description."""
    values: tuple[Any, ...] = ()
    """Those of its `enum`."""


class Field(NamedTuple):
    name: str
    value: Outline
    is_optional: bool = False

    def lines(self) -> list[str]:
        """An entry of a list, with its own fields indented below it."""
        summary, description, fields, _ = self.value
        notes = summary + ", optional" * self.is_optional
        heading = f"- {self.name} ({notes})" if notes else f"- {self.name}"
        below = ["  " + line for field in fields for line in field.lines()]
        return [f"{heading}: {description}" if description else heading, *below]


def outline(schema: Any, documents: Mapping[str, Any] | None, work: Work) -> Outline:
    """`schema` is what `source.load` gave."""
    resolver = Resolver(schema, documents or {}, work)
    return _Outliner(resolver).of(Target(schema, ROOT, resolver.root), "the whole answer")


def one_line(text: Any) -> str:
    """Users' text, on one line of bounded length, so that it cannot pass for another field."""
    line = " ".join(text.split()) if isinstance(text, str) else ""
    return line if len(line) <= _MAX_TEXT else line[: _MAX_TEXT - 1] + "…"


def listed(values: Sequence[Any], separator: str = ", ") -> str:
    """All of the values, or `""` if that is too long. Shown a part, a model would choose from that part."""
    is_short = len(values) < _MAX_LIST_CHARACTERS
    text = separator.join(map(_shown, values)) if is_short else ""
    return text if len(text) <= _MAX_LIST_CHARACTERS else ""


class _Outliner:
    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._left = _MAX_SUBSCHEMAS
        self._open: dict[int, str] = {}
        """The name of each subschema that is being described, by the `id` of its data."""

    def of(self, target: Target, name: str) -> Outline:
        parts = list(self._parts(target, set()))
        ancestor = next((self._open[id(part.data)] for part in parts if id(part.data) in self._open), None)
        keywords = {key: part for part in reversed(parts) for key in part.data}
        data = {key: part.data[key] for key, part in keywords.items()}
        description = one_line(data.get("description"))
        if ancestor is not None:
            return Outline(f"value of the same form as {ancestor}", description)
        if len(self._open) >= _MAX_DEPTH * 2 or self._left <= 0:
            return Outline(_type_names(data), description)
        opened = {id(part.data): name for part in parts}
        self._open |= opened
        found = self._structure(parts, keywords, data, name)
        for key in opened:
            del self._open[key]
        summary = ", ".join([found.summary, *_limits(data)])
        return found._replace(summary=summary, description=f"{description} {found.description}".strip())

    def _parts(self, target: Target, seen: set[int]) -> Iterator[Target]:
        """A subschema, and those that apply to the same value in every case."""
        data, place, resource = target
        self._left -= 1
        if not isinstance(data, dict) or id(data) in seen or self._left < 0 or len(seen) > _MAX_DEPTH:
            return
        seen.add(id(data))
        target = Target(data, place, self._resolver.resource_of(data, place, resource))
        yield target
        for reference in (data[key] for key in REFERENCES if isinstance(data.get(key), str)):
            try:
                yield from self._parts(self._resolver.resolve(reference, target.resource), seen)
            except Unresolved:
                continue
        for part in _children(target, "allOf"):
            yield from self._parts(part, seen)

    def _structure(
        self, parts: list[Target], keywords: dict[str, Target], data: dict[str, Any], name: str
    ) -> Outline:
        if "const" in data:
            return Outline(f"always {_shown(data['const'])}")
        if isinstance(data.get("enum"), list):
            return _one_of(data["enum"])
        fields = tuple(self._fields(parts))
        for keyword in ("anyOf", "oneOf"):
            if keyword in keywords and not fields and (branches := _children(keywords[keyword], keyword)):
                constants = [branch.data for branch in branches if _constants(branch.data)]
                rest = [branch for branch in branches if not _constants(branch.data)][:_MAX_BRANCHES]
                cases = [_described_constants(constants)] if constants else []
                return _either(cases + [self.of(branch, name) for branch in rest])
        for keyword in ("prefixItems", "items"):
            if keyword in keywords and (places := _children(keywords[keyword], keyword)):
                items = enumerate(places[:_MAX_BRANCHES], 1)
                return Outline(
                    "array", "", tuple(Field(f"item {n}", self.of(item, name)) for n, item in items)
                )
        if isinstance(data.get("items"), dict):
            item = self.of(keywords["items"]._replace(data=data["items"]), f"an item of {name}")
            examples = listed([[value] for value in item.values], " or ")
            if examples and data.get("minItems", 0) in (0, 1):
                # Shown the values as one list, a small model writes them all.
                return Outline("array", f"For example {examples}", item.fields)
            return Outline(f"array of {item.summary}", item.description, item.fields)
        if isinstance(others := data.get("additionalProperties"), dict) and others:
            value = self.of(keywords["additionalProperties"]._replace(data=others), f"a value of {name}")
            fields += (Field("any other key" if fields else "any key", value),)
        return Outline(_type_names(data) if "type" in data or not fields else "object", "", fields)

    def _fields(self, parts: list[Target]) -> Iterator[Field]:
        lists = [part.data["required"] for part in parts if isinstance(part.data.get("required"), list)]
        required = {name for names in lists for name in names if isinstance(name, str)}
        fields: dict[str, Target] = {}
        for part in parts:
            if isinstance(properties := part.data.get("properties"), dict):
                for name, data in properties.items():
                    fields.setdefault(name, part._replace(data=data))
        for name, field in fields.items():
            if self._left <= 0:
                return
            if field.data is not False:
                shown = name if name.isprintable() and name.strip() else json.dumps(name)
                yield Field(shown, self.of(field, shown), name not in required)


def _one_of(values: Sequence[Any]) -> Outline:
    return Outline(f"one of {listed(values) or f'{len(values):,} fixed values'}", values=tuple(values))


def _constants(branch: Any) -> list[Any]:
    if not isinstance(branch, dict):
        return []
    values = [branch["const"]] if "const" in branch else branch.get("enum")
    return values if isinstance(values, list) else []


def _described_constants(branches: list[dict[str, Any]]) -> Outline:
    """A union of constants is how a schema gives each label a description."""
    described = tuple(
        Field(name, Outline("", description))
        for branch in branches[:_MAX_SUBSCHEMAS]
        if (description := one_line(branch.get("description") or branch.get("title")))
        and (name := listed(_constants(branch)))
    )
    return _one_of([value for branch in branches for value in _constants(branch)])._replace(fields=described)


def _either(branches: list[Outline]) -> Outline:
    if len(branches) == 1:
        return branches[0]
    summary = " or ".join(dict.fromkeys(branch.summary for branch in branches))
    nested = [branch for branch in branches if branch.fields]
    if len(nested) > 1:
        cases = (Field("or" if index else "either", branch) for index, branch in enumerate(nested))
        return Outline(summary, "", tuple(cases))
    description = " ".join(dict.fromkeys(branch.description for branch in branches if branch.description))
    return Outline(summary, description, nested[0].fields if nested else ())


def _children(target: Target, keyword: str) -> list[Target]:
    items = target.data.get(keyword)
    return [target._replace(data=item) for item in items] if isinstance(items, list) else []


def _type_names(data: dict[str, Any]) -> str:
    types = data.get("type", "any value")
    names = [name for name in (types if isinstance(types, list) else [types]) if isinstance(name, str)]
    names += ["null"] if data.get("nullable") is True else []
    return " or ".join(_TYPE_NAMES.get(name, one_line(name)) for name in names)


def _limits(data: dict[str, Any]) -> Iterator[str]:
    name = one_line(data.get("format"))
    words = _FORMAT_NAMES.get(name) or pydantic_formats.described(name)
    if grammar := text_formats.grammar_of(data.get("format")):
        yield _described(grammar)
    elif name:
        yield words or f"in {name} format"
    if isinstance(data.get("pattern"), str) and not words:
        yield f"matching {one_line(as_written(data['pattern']))}"
    for keyword, phrase in _BOUNDS.items():
        if type(data.get(keyword)) in (int, Decimal):
            yield phrase.format(data[keyword])
    if data.get("uniqueItems") is True:
        yield "all different"


def _described(grammar: text_formats.TextGrammar) -> str:
    syntax, definition = grammar
    if syntax == text_formats.RECIPE:
        with suppress(ValueError, TypeError, RecursionError):  # A compile reports what is wrong with it.
            syntax, definition, _ = json.loads(definition)
    if syntax == "regex":
        return f"matching {one_line(definition)}"
    if syntax in ("gbnf", "lark"):
        return f"in the grammar {one_line(definition)}"
    return "a quotation" if syntax == "substring" else "in a fixed format"


def _shown(value: Any) -> str:
    return one_line(json.dumps(value, ensure_ascii=False, default=float))
