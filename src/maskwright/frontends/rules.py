"""What GBNF and Lark share: brackets, token references, and the way from named rules to the IR."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from maskwright.errors import GrammarError
from maskwright.frontends.builder import Builder
from maskwright.frontends.source import Source, quote, suggestion
from maskwright.ir import charset
from maskwright.ir.nodes import NOTHING, Alt, Label, Node, Rule, Seq, Token

REPEAT_SIGNS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
NOTHING_TO_REPEAT = "there is nothing here to repeat; put an item before it"

_TOKEN_IDS = re.compile(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?")


@dataclass(slots=True)
class Group:
    """A rule's body, or a bracket in it, while it is being read."""

    offset: int
    branches: list[Node] = field(default_factory=list)
    items: list[Node] = field(default_factory=list)

    def take_items(self) -> Node:
        items, self.items = self.items, []
        return items[0] if len(items) == 1 else Seq(items)

    def end_branch(self) -> None:
        self.branches.append(self.take_items())

    def close(self) -> Node:
        self.end_branch()
        return self.branches[0] if len(self.branches) == 1 else Alt(self.branches)


def token_reference(written: str, offset: int, source: Source, *, negated: bool = False) -> Token:
    """`<name>`, `<[7]>`, `<[7-9,12]>`, `<[^7]>` or `<[*]>`."""
    source.work.spend(4 + len(written))
    if not (written.startswith("<[") and written.endswith("]>")):
        return Token(names=(written,), negated=negated)
    listed = written[2:-2].strip()
    if listed == "*" and not negated:
        return Token(negated=True)
    ids = []
    for part in listed.removeprefix("^").split(","):
        found = _TOKEN_IDS.fullmatch(part)
        if not found or int(found[1]) > int(found[2] or found[1]):
            raise source.error("token ids are written like `<[7]>` or `<[7-9,12]>`", offset)
        ids.append((int(found[1]), int(found[2] or found[1])))
    return Token(ids=charset.merge(ids), negated=negated != listed.startswith("^"))


def undefined(name: str, offset: int, known: Collection[str], source: Source, advice: str) -> GrammarError:
    return source.error(f"{quote(name)} is not defined; {suggestion(name, known) or advice}", offset)


def no_start(name: str, option: str, offsets: dict[str, int], source: Source) -> GrammarError:
    """The error for a grammar whose rules, defined at `offsets`, do not include the one to begin with."""
    near = suggestion(name, offsets)
    message = f"there is no rule {quote(name)} to begin with; add one, or name another with {option}=..."
    return source.error(f"{message}; {near}" if near else message, next(iter(offsets.values()), 0))


def finish(
    root: Rule,
    rules: Sequence[Rule],
    source: Source,
    builder: Builder,
    *,
    traced: bool,
    hidden: Sequence[Rule] = (),
) -> Node:
    """Normalise the grammar and refuse it if it is empty. If `traced`, label each rule with its index."""
    if traced:
        for tag, rule in enumerate(rules):
            rule.body = Label(rule.body, tag)
    node, endless = builder.normalise(root, hidden)
    for rule in endless:
        message = (
            f"the rule {quote(rule.name)} can never finish; give it an alternative that does not recurse"
        )
        if node is NOTHING:
            raise source.error(message, rule.offset or 0)
        if not traced:
            source.warn(message, rule.offset or 0)
    if node is NOTHING:
        raise matches_nothing(root, source)
    if builder.shortest[node] > source.work.limits.max_repeat:
        raise source.past("max_repeat", root.offset or 0)
    return node


def matches_nothing(rule: Rule, source: Source) -> GrammarError:
    message = f"no text matches {quote(rule.name)}; look for an empty class, or conditions that contradict"
    return source.error(message, rule.offset or 0)
