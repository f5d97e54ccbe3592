"""Turns recursion at either end of a rule into repeats.

For any languages, the least solution of

    A = A infix A | A suffix | prefix A | core

is `unit (infix unit)*`, where `unit = prefix* core suffix*`. That holds even if those parts mention `A`, so
only recursion with text on both sides of it is left. It also leaves one parse of `1 + 2 + 3`.
"""

from __future__ import annotations

from collections.abc import Sequence

from maskwright.frontends.normalise.builder import Builder, steps
from maskwright.frontends.normalise.ends import LEFT, RIGHT, End
from maskwright.ir.nodes import NOTHING, Node, Rule

# The loops for mutual recursion grow very fast with the rules. What is not looped ends up as tail calls.
_MOST_RULES_LOOPED_TOGETHER = 2
_MOST_WITHOUT_LEFT_RECURSION = 5


def make_loops(rules: Sequence[Rule], builder: Builder) -> None:
    """Rewrite the bodies of `rules`, which are open in `builder`."""
    left, right = End(builder, LEFT), End(builder, RIGHT)
    together = len(rules) <= _MOST_RULES_LOOPED_TOGETHER or (
        len(rules) <= _MOST_WITHOUT_LEFT_RECURSION and not any(left.rules(rule.body) for rule in rules)
    )
    for rule in rules:
        body = left.unpad(right.unpad(rule.body, rule), rule)
        body = left.unloop(right.unloop(body, rule), rule)
        suffix, core = left.split(body, rule)
        prefix, core = right.split(core, rule)
        infix, suffix = right.split(builder.loop_body(suffix), rule)
        if suffix is NOTHING and (separator := _after(prefix, core, builder)) is not None:
            # A list, `item separator A | item`: looping this way round spells each item once.
            prefix, infix = NOTHING, builder.alt((infix, separator))
        unit = builder.seq((builder.repeat(prefix), core, builder.repeat(suffix)))
        rule.body = builder.seq((unit, builder.repeat(builder.seq((infix, unit)))))
        if together:
            left.solved.add(rule)
            right.solved.add(rule)


def _after(node: Node, start: Node, builder: Builder) -> Node | None:
    """The rest of `node`, if it begins with a `start` that cannot be empty."""
    first = tuple(steps(start))
    if builder.shortest[start] and tuple(steps(node)[: len(first)]) == first:
        return builder.seq(steps(node)[len(first) :])
    return None
