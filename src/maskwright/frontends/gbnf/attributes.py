"""xgrammar's attributes of a rule, as in `name[lazy, max_chars=20] ::= ...`.

xgrammar lets a rule run past its limit where it cannot end. Here a limit is kept, or the rule is refused.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from maskwright.frontends.builder import Builder
from maskwright.frontends.gbnf.lexer import ATTRIBUTE
from maskwright.frontends.graph import components, postorder
from maskwright.frontends.source import Source, quote
from maskwright.ir.nodes import (
    ANY_CHAR,
    EMPTY_TEXT,
    NOTHING,
    Chars,
    IfSpecial,
    Meet,
    Node,
    Repeat,
    Rule,
    Token,
    TokenCap,
    children,
)

_LIMITS = ("max_chars", "max_tokens")
# These tell xgrammar which text to report, and change no output.
_CAPTURES = (
    "capture",
    "stop_capture",
    "capture_hidden_suffix_bytes",
    "capture_hidden_stop_bytes",
    "capture_hidden_body_rule_id",
    "capture_hidden_marker_rule_id",
)


@dataclass(slots=True)
class Attributes:
    """Those that change what a rule matches."""

    lazy: bool = False
    max_chars: int | None = None
    max_tokens: int | None = None


def read(start: int, end: int, source: Source) -> Attributes | None:
    """The attributes between these offsets, or `None` if they change nothing."""
    given = Attributes()
    seen = set()
    for attribute in ATTRIBUTE.finditer(source.text, start, end):
        (name, value), offset = attribute.groups(), attribute.start()
        if name in seen:
            raise source.error(f"{quote(name)} is given twice; remove one", offset)
        seen.add(name)
        if name == "lazy":
            if value not in (None, "true", "false"):
                raise source.error("`lazy` stands alone, as in `name[lazy] ::= ...`", offset)
            given.lazy = value != "false"
        elif name in _LIMITS:
            if not (value and value.isascii() and value.isdigit()):
                raise source.error(f"`{name}` takes a count, as in `name[{name}=20] ::= ...`", offset)
            setattr(given, name, source.counts(value, None, offset)[0])
        elif name not in _CAPTURES:
            advice = "use `lazy`, `max_chars`, `max_tokens` or `capture`"
            if name == "temperature":
                advice = "a grammar cannot set the temperature; set it in the request"
            raise source.error(f"the attribute {quote(name)} is not supported; {advice}", offset)
    return None if given == Attributes() else given


def enforce(attributes: Mapping[Rule, Attributes], source: Source, builder: Builder) -> None:
    """Replace each rule's body by what its attributes leave of it, inner rules first."""
    roots: list[Node] = [*attributes]
    for group in components(roots, children):
        for rule in group:
            if type(rule) is Rule and rule in attributes:
                if len(group) > 1 or rule.body is rule:
                    message = f"{quote(rule.name)} has attributes, so it cannot refer to itself; use a repeat"
                    raise source.error(message, rule.offset or 0)
                rule.body = _restricted(rule, attributes[rule], source, builder)


def _restricted(rule: Rule, given: Attributes, source: Source, build: Builder) -> Node:
    node, _ = build.normalise(rule)
    if node is NOTHING:
        return node
    parts = postorder(node, lambda part: () if type(part) is Rule else children(part), source.work)
    if any(isinstance(part, (Rule, Token, IfSpecial, TokenCap)) for part in parts):
        message = (
            f"{quote(rule.name)} has attributes, so it can hold no nesting, no token and no `max_tokens`"
        )
        raise source.error(f"{message}; move them to a rule of plain text", rule.offset or 0)
    if given.max_tokens is not None and not (
        type(node) is Repeat and not node.low and type(node.body) is Chars
    ):
        raise source.error(
            "`max_tokens` needs a rule that may stop anywhere, such as `[^\\n]*`", rule.offset or 0
        )
    if given.lazy or given.max_chars is not None:
        lengths = [] if given.max_chars is None else [build.repeat(ANY_CHAR, 0, given.max_chars)]
        past_a_match = [build.seq((node, build.repeat(ANY_CHAR, 1)))] if given.lazy else []
        node = build.adopt(Meet((node, *lengths), past_a_match), build.shortest[node])
    if given.max_tokens is None:
        return node
    return build.adopt(TokenCap(node, given.max_tokens), 0) if given.max_tokens else EMPTY_TEXT
