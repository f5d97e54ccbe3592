"""Finds the rules that a grammar defines and its first rule never reaches.

Compiling says nothing of them, since a file may well serve several start rules. It is for an author who asks.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from maskwright.frontends import gbnf
from maskwright.frontends.builder import Builder
from maskwright.frontends.lark import statements
from maskwright.frontends.lark.syntax import Name
from maskwright.frontends.source import Source
from maskwright.ir.nodes import NOTHING, Node, children
from maskwright.limits import Work


def in_gbnf(text: str, work: Work, root: str) -> dict[str, int]:
    """The name and offset of each unused rule, in a grammar that compiles."""
    rules = gbnf.rules_as_written(text, work)
    reached = _reach([rule for rule in rules if rule.name == root], children)
    return {rule.name: rule.offset or 0 for rule in rules if rule not in reached}


def in_lark(text: str, work: Work, start: str) -> dict[str, int]:
    """As `in_gbnf`, for rules and terminals. What `%ignore` names is used, and `%lark {}` is not opened."""
    file = statements.read(Source.of_file(text, work), Builder(work), lambda _: NOTHING)
    mentions = set(file.mentions)

    def parts(node: Node) -> Iterable[Node]:
        if not isinstance(node, Name):
            return children(node)
        # A template's parameter is a `Name` too, but no mention of the rule that it may shadow.
        return [*node.arguments, *([file.definitions[node.name].body] if node in mentions else [])]

    reached = _reach([each.body for each in (file.definitions[start], *file.ignored)], parts)
    used = {start, *(mention.name for mention in mentions if mention in reached)}
    return {name: each.offset for name, each in file.definitions.items() if name not in used}


def _reach(starts: Iterable[Node], parts: Callable[[Node], Iterable[Node]]) -> set[Node]:
    reached = set(starts)
    pending = list(reached)
    while pending:
        fresh = set(parts(pending.pop())) - reached
        reached |= fresh
        pending += fresh
    return reached
