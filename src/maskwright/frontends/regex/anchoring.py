"""Ties a pattern to the ends of the text, where most anchors turn out to need no lookaround."""

from __future__ import annotations

from collections.abc import Sequence

from maskwright.frontends.builder import Builder, steps
from maskwright.frontends.graph import postorder
from maskwright.frontends.regex.assertions import Assertions
from maskwright.ir.nodes import ANY_CHAR, ANY_TEXT, EMPTY_TEXT, Alt, Look, Node, Repeat, Scope, children

# An anchor further down stays a lookaround, which is slower and means the same.
_DEEPEST = 16


def anchor(node: Node, builder: Builder, *, search: bool) -> Node:
    """The whole texts that `node` matches, or with `search` those in which it matches somewhere."""
    for behind in (True, False):
        node = _Side(builder, behind).attach(node, search, 0)
    if node not in builder.open:
        return node
    return builder.adopt(Scope(node), 0 if _matches_empty(node, builder) else 1)


def _matches_empty(node: Node, builder: Builder) -> bool:
    def open_parts(part: Node) -> Sequence[Node]:
        return children(part) if part in builder.open else ()

    matches: dict[Node, bool] = {}
    for part in postorder(node, open_parts, builder.work):
        items = [matches[child] for child in open_parts(part)]
        if not items:
            matches[part] = not builder.shortest[part]
        elif type(part) is Look:
            matches[part] = items[0] != part.negated
        elif type(part) is Repeat:
            matches[part] = items[0] or not part.low
        else:
            matches[part] = any(items) if type(part) is Alt else all(items)
    return matches[node]


class _Side:
    """The start of the text if `behind`, else its end. Lists of items run from this side inwards."""

    def __init__(self, builder: Builder, behind: bool) -> None:
        self.builder = builder
        self.behind = behind
        self.step = 1 if behind else -1

    def attach(self, node: Node, gap: bool, depth: int) -> Node:
        """`node` at this side of the text, with any text in between if `gap`."""
        build = self.builder
        if not gap and node not in build.open:
            return node
        items = list(steps(node)[:: self.step])
        skipped = 0
        for item in items:
            if type(item) is Look and self._holds_at_edge(item, gap):
                gap = False
            elif not (gap and item not in build.open and not build.shortest[item]):
                break
            skipped += 1
        del items[:skipped]
        first = items[0] if items else EMPTY_TEXT
        if first in build.open and depth < _DEEPEST and (options := _options(first)):
            closed = build.alt([option for option in options if option not in build.open])
            branches = [closed, *[option for option in options if option in build.open]]
            items[0] = build.alt([self.attach(branch, gap, depth + 1) for branch in branches])
        elif gap:
            if type(first) is Repeat and first not in build.open:
                # The gap takes any further copies, and an exact count has far fewer states.
                items[0] = build.repeat(first.body, first.low, first.low)
            items.insert(0, ANY_TEXT)
        return build.seq(items[:: self.step])

    def _holds_at_edge(self, look: Look, gap: bool) -> bool:
        """Whether `look` holds at this side and, if there is a gap to close, nowhere else."""
        build = self.builder
        if look.behind != self.behind:
            return False
        if gap:
            return look.negated and look.body is ANY_CHAR
        if look.negated:
            return look.body not in build.open and build.shortest[look.body] > 0
        return look is Assertions(build).end_of_last_line()


def _options(node: Node) -> tuple[Node, ...]:
    if type(node) is Repeat and node.high == 1:
        return EMPTY_TEXT, node.body
    return tuple(node.items) if type(node) is Alt else ()
