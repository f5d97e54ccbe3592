"""Objects whose keys have no JSON quotes, which is how every style but JSON writes a call's arguments."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from maskwright.frontends import regex
from maskwright.frontends.json_schema.json_grammar import keys
from maskwright.frontends.json_schema.json_grammar.context import BuildContext
from maskwright.frontends.json_schema.json_grammar.objects import without_implications
from maskwright.frontends.json_schema.json_grammar.order import ordered_names
from maskwright.frontends.json_schema.shapes import Object
from maskwright.frontends.json_schema.source import describe
from maskwright.frontends.json_schema.terms import FALSE, TRUE, Term
from maskwright.ir.combine import either
from maskwright.ir.nodes import NOTHING, JsonObject, Meet, Member, Node, Punctuation

ValueBuilder = Callable[[Term, str | None], Node]
"""All that follows a key and its colon. It gets the key as the schema has it, or `None` if undeclared."""


class KeySyntax(NamedTuple):
    declared: str
    """A pattern for the declared keys that the parser reads back unchanged."""
    extra: str | None
    """The same for undeclared keys, or `None` to leave them out."""
    escapes: tuple[tuple[str, str], ...] = ()
    """Replacements in a declared key. No `extra` key holds either side of one."""


def bare_object(
    builder: BuildContext,
    shape: Object,
    syntax: KeySyntax,
    marks: Punctuation,
    colon: Node,
    value_of: ValueBuilder,
) -> Node:
    """Unlike in the IR, `marks.empty` may match the empty text, or nothing."""
    cases = without_implications(builder, shape) if shape.implies else [shape]
    return either([_case(builder, case, syntax, marks, colon, value_of) for case in cases])


def _case(
    builder: BuildContext,
    shape: Object,
    syntax: KeySyntax,
    marks: Punctuation,
    colon: Node,
    value_of: ValueBuilder,
) -> Node:
    if shape.witnesses or shape.unfinished:
        return NOTHING
    builder.work.spend(24 + 6 * len(shape.properties))
    ordered = ordered_names(shape, builder.property_order)
    members = []
    for name in {**ordered, **shape.properties}:
        is_writable = re.fullmatch(syntax.declared, name) and keys.is_allowed(builder, shape.keys, name)
        value = value_of(shape.properties[name], name) if is_writable else NOTHING
        if value is NOTHING and name in shape.required:
            return NOTHING
        if not is_writable and shape.properties[name] is not FALSE and shape.keys is TRUE:
            warning = (
                f"this style cannot write the optional key {describe(name)}, so it is left out; rename it"
            )
            builder.algebra.reader.warn(f"key {name}", warning)
        if is_writable and name not in shape.required and (value is NOTHING or builder.doubtful):
            builder.suspect_keys.append((shape, name, value))
        if name:
            members.append(Member(escaped_key(name, syntax), value, name in shape.required, name in ordered))

    extras: list[tuple[Node, Node]] = []
    if syntax.extra is not None:
        writable = regex.constant(syntax.extra)
        is_plain = shape.keys is TRUE and not any(rule.pattern or rule.unless for rule in shape.rules)
        is_plain = is_plain and not builder.options["excludes"]
        extras = [
            (writable if is_plain else Meet([writable, names]), value_of(value, None))
            for names, value in keys.regions(builder, shape)
        ]
    most = builder.work.limits.max_repeat
    high = None if shape.high is None else min(shape.high, most)
    if max(shape.low, len(shape.required)) > (most if high is None else high):
        return NOTHING
    builder.may_be_empty |= shape.low > len(shape.required)
    empty = NOTHING if shape.low or shape.required else marks.empty
    if high == 0 or not (members or extras):
        return empty
    low = shape.low if shape.required else max(shape.low, 1)
    is_loose = 2 * len(shape.required) < len(shape.properties)
    filled = JsonObject(
        replace(marks, empty=marks.open), colon, members, extras, low, high, is_loose, bare=True
    )
    return either([empty, filled])


def escaped_key(name: str, syntax: KeySyntax) -> str:
    for old, new in syntax.escapes:
        name = name.replace(old, new)
    return name
