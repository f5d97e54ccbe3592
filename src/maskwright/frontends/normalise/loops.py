"""Turns recursion at either end of a rule into repeats.

For any languages, the least solution of

    A = A infix A | A suffix | prefix A | core

is `unit (infix unit)*`, where `unit = prefix* core suffix*`. That holds even if those parts mention `A`, so
only recursion with text on both sides of it is left. It also leaves one parse of `1 + 2 + 3`.
"""

from __future__ import annotations

from collections.abc import Sequence

from maskwright.frontends.normalise.builder import Builder, branches, steps
from maskwright.frontends.normalise.graph import postorder
from maskwright.ir.nodes import EMPTY_TEXT, NOTHING, Label, Node, NonEmpty, Repeat, Rule, Seq, children

# Right recursion is a free tail call in the core, and the loops for a dense web of rules grow very fast.
_MOST_RULES_LOOPED_TOGETHER = 6

_Split = tuple[Node, Node]


def make_loops(rules: Sequence[Rule], builder: Builder) -> None:
    """Rewrite the bodies of `rules`, which are open in `builder`.

    No left recursion remains among them, provided that none matches the empty text.
    """
    left, right = _End(builder, 1), _End(builder, -1)
    for rule in rules:
        body = left.unloop(right.unloop(rule.body, rule), rule)
        suffix, core = left.split(body, rule)
        prefix, core = right.split(core, rule)
        infix, suffix = right.split(builder.loop_body(suffix), rule)
        if suffix is NOTHING and (separator := _after(prefix, core, builder)) is not None:
            # A list, `item separator A | item`: looping this way round spells each item once.
            prefix, infix = NOTHING, builder.alt((infix, separator))
        unit = builder.seq((builder.repeat(prefix), core, builder.repeat(suffix)))
        rule.body = builder.seq((unit, builder.repeat(builder.seq((infix, unit)))))
        left.solved.add(rule)
        if len(rules) <= _MOST_RULES_LOOPED_TOGETHER:
            right.solved.add(rule)


def _after(node: Node, start: Node, builder: Builder) -> Node | None:
    """The rest of `node`, if it begins with a `start` that cannot be empty."""
    first = tuple(steps(start))
    if builder.shortest[start] and tuple(steps(node)[: len(first)]) == first:
        return builder.seq(steps(node)[len(first) :])
    return None


class _End:
    """The left end of nodes if `step` is 1, and the right if -1. Comments speak of the left."""

    def __init__(self, builder: Builder, step: int) -> None:
        self.builder = builder
        self.step = step
        self.solved: set[Rule] = set()
        """The rules to look into. None of them reaches itself at this end through the others."""

    def split(self, node: Node, rule: Rule) -> _Split:
        """`(tail, rest)` such that `node` is `rule tail | rest`, and `rest` does not begin with `rule`."""
        splits: dict[Node, _Split] = {rule: (EMPTY_TEXT, NOTHING)}
        for part in postorder(node, self._leading, self.builder.work, splits):
            leading = self._leading(part)
            if any(child in splits for child in leading):
                tail, rest = splits[part] = self._split_part(part, leading, splits)
                if type(part) is Rule and self.step == 1:
                    # With the pieces shared, the next rule splits them once. Copies would double each time.
                    part.body = self.builder.alt((self._join(rule, tail), rest))
        return splits.get(node, (NOTHING, node))

    def unloop(self, body: Node, rule: Rule) -> Node:
        """Spell as recursion a loop that recursion makes ambiguous: `A = (A x)* y` is `A = A x A | y`."""
        build = self.builder
        options = []
        for option in branches(body):
            loop, *rest = steps(option)[:: self.step] or (option,)
            if type(loop) is Repeat and loop.low <= 1 and loop.high is None:
                if rest == [rule]:
                    option = build.alt((self._join(loop.body, rule), NOTHING if loop.low else rule))
                elif option is body and self.split(loop.body, rule)[0] is not NOTHING:
                    last = self._join(build.repeat(loop.body, loop.low, loop.low), *rest)
                    option = build.alt((self._join(loop.body, rule), last))
            options.append(option)
        return build.alt(options)

    def _join(self, *items: Node) -> Node:
        return self.builder.seq(items[:: self.step])

    def _leading(self, node: Node) -> Sequence[Node]:
        """The children that `node` can begin with."""
        if node not in self.builder.open or (type(node) is Rule and node not in self.solved):
            return ()
        if type(node) is not Seq:
            return children(node)
        items = node.items[:: self.step]
        for count, item in enumerate(items, 1):
            if self.builder.shortest[item]:
                return items[:count]
        return items

    def _split_part(self, node: Node, leading: Sequence[Node], splits: dict[Node, _Split]) -> _Split:
        build = self.builder
        build.work.spend(4 + len(leading))
        pieces = [splits.get(child, (NOTHING, child)) for child in leading]
        tail, rest = pieces[0]
        if type(node) is Repeat:
            more = build.repeat(node.body, max(node.low - 1, 0), node.high and node.high - 1)
            rest = self._join(build.non_empty(rest), more)
            return self._join(tail, more), rest if node.low else build.repeat(rest, 0, 1)
        if type(node) is NonEmpty:
            return tail, build.non_empty(rest)
        if type(node) is Label:
            return build.label(tail, node.tag), build.label(rest, node.tag)
        if type(node) is Seq:
            items = node.items[:: self.step]
            last = max(index for index, child in enumerate(leading) if child in splits)
            # An item before the last that matters is empty only in the pieces of the items after it.
            pieces = [
                (
                    self._join(tail, *items[index + 1 :]),
                    self._join(rest if index == last else build.non_empty(rest), *items[index + 1 :]),
                )
                for index, (tail, rest) in enumerate(pieces[: last + 1])
            ]
        return build.alt([tail for tail, _ in pieces]), build.alt([rest for _, rest in pieces])
