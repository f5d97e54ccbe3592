"""Fits a grammar of texts into a string: keeps markup out of it, and escapes what needs that."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import cache
from itertools import groupby
from typing import Any

from maskwright.errors import GrammarError
from maskwright.ir import charset, nodes
from maskwright.ir.combine import chain, either
from maskwright.ir.nodes import (
    ANY_TEXT,
    EMPTY_TEXT,
    NOTHING,
    Alt,
    Chars,
    Meet,
    Node,
    NonEmpty,
    Repeat,
    Rule,
    Seq,
    Words,
    children,
)

_STRUCTURE = (Seq, Alt, Repeat, NonEmpty)
_OF_A_LEXER = (nodes.Lexed, nodes.Spaced, nodes.Lexeme, nodes.LineEnd, nodes.Block)
_REGULAR = (Words, Chars, Meet, nodes.Scope, nodes.Multiple, nodes.Substrings)


def without_markup(root: Node, barred: Sequence[Node]) -> Node:
    """Takes `barred` out of each longest regular part, which for a grammar without recursion is all of it."""

    @cache
    def is_regular(node: Node) -> bool:
        if isinstance(node, _OF_A_LEXER):
            return False
        if not isinstance(node, (Rule, *_STRUCTURE, *_REGULAR)):
            raise GrammarError("tokens and `%json` cannot be enforced inside a string")
        return (
            all(map(is_regular, children(node))) if isinstance(node, _STRUCTURE) else type(node) is not Rule
        )

    def step(node: Node, again: Callable[[Node], Node]) -> Node | None:
        if isinstance(node, nodes.Lexeme):
            return replace(node, only=Meet([node.only], barred)) if barred else node
        if is_regular(node):
            return node if node is EMPTY_TEXT or not barred else Meet([node], barred)
        if not isinstance(node, Seq):
            return None
        parts: list[Node] = []
        for joins, group in groupby(node.items, is_regular):
            items = list(group)
            parts += [again(chain(*items))] if joins else map(again, items)
        return Seq(parts)

    return _rewritten(root, step)


def is_regular_text(root: Node) -> bool:
    """Whether what `without_markup` returned has no recursion."""
    return _holds_only(root, (*_STRUCTURE, *_REGULAR, nodes.Look, nodes.Compiled))


def json_string(text: Node, *, plain: bool) -> Node:
    """The JSON strings whose values are texts of what `without_markup` returned."""
    if is_regular_text(text):
        return nodes.JsonString(text, plain)
    return chain(nodes.literal('"'), escaped(text, '"'), nodes.literal('"'))


def escaped(root: Node, quote: str) -> Node:
    """`root`, as it is written between two of `quote`. Only its rules may be other than regular.

    Each character is written in one way, which JSON and Python both read. No escape begins another, so the
    rewriting passes through intersections too. A part that cannot be looked into keeps only the texts that
    need no escape.
    """
    escapes = {code: json.dumps(chr(code))[1:-1] for code in (*range(0x20), ord("\\"))}
    escapes[ord(quote)] = "\\" + quote
    special = charset.of(map(chr, escapes))

    def step(node: Node, again: Callable[[Node], Node]) -> Node | None:
        if isinstance(node, Words):
            return Words([text.translate(escapes) for text in node.texts])
        if isinstance(node, Chars):
            plain = charset.complement(charset.merge([*charset.complement(node.ranges), *special]))
            sequences = [text for code, text in escapes.items() if charset.covers(node.ranges, code, code)]
            return either([Chars(plain) if plain else NOTHING, Words(sequences) if sequences else NOTHING])
        if isinstance(node, nodes.Look) and node.behind:  # It would see the last letter of an escape.
            raise GrammarError("a lookbehind or `\\b` at a terminal's edge cannot be enforced inside quotes")
        if isinstance(node, (Rule, nodes.Lazy, nodes.Look, *_STRUCTURE, *_OF_A_LEXER)):
            return None
        # Narrowing what an intersection takes away would widen it.
        if isinstance(node, Meet) and _holds_only(Alt(node.none_of), (Words, Chars, *_STRUCTURE)):
            return Meet([*map(again, node.all_of or [ANY_TEXT])], [*map(again, node.none_of)])
        return Meet([node, Repeat(Chars(charset.complement(special)))])

    return NOTHING if root is NOTHING else _rewritten(root, step)


def _rewritten(root: Node, step: Callable[[Node, Callable[[Node], Node]], Node | None]) -> Node:
    """`step` gives a node's replacement, or `None` for the same kind of node over its rewritten parts."""
    unfilled: list[tuple[Rule, Rule]] = []

    @cache
    def again(node: Node) -> Node:
        if (replacement := step(node, again)) is not None:
            return replacement
        if isinstance(node, Rule):
            unfilled.append((node, rule := Rule(node.name, NOTHING)))
            return rule
        if node is EMPTY_TEXT:
            return node
        assert is_dataclass(node)
        assert not isinstance(node, type)
        return replace(node, **{field.name: in_field(getattr(node, field.name)) for field in fields(node)})

    def in_field(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [again(part) for part in value]
        return again(value) if isinstance(value, Node) else value

    result = again(root)
    while unfilled:
        old, new = unfilled.pop()
        new.body = again(old.body)
    return result


def _holds_only(root: Node, kinds: tuple[type, ...]) -> bool:
    seen, pending = {root}, [root]
    while pending:
        node = pending.pop()
        if not isinstance(node, kinds):
            return False
        fresh = set(children(node)) - seen
        seen |= fresh
        pending += fresh
    return True
