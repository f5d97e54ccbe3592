"""Takes a rule off one end of a node."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from maskwright.frontends.normalise.builder import Builder, branches, steps
from maskwright.frontends.normalise.graph import postorder, with_children
from maskwright.ir.nodes import EMPTY_TEXT, NOTHING, Alt, Label, Node, NonEmpty, Repeat, Rule, Seq, children

LEFT, RIGHT = 1, -1

_MOST_WAYS = 64

_Split = tuple[Node, Node]


class End:
    """The `LEFT` or the `RIGHT` end of nodes. Comments speak of the left."""

    def __init__(self, builder: Builder, step: int) -> None:
        self.builder = builder
        self.step = step
        self.solved: set[Rule] = set()
        """The rules to look into. None of them reaches itself at this end through the others."""

    def split(self, node: Node, rule: Rule) -> _Split:
        """`(tail, rest)` such that `node` is `rule tail | rest`, and `rest` does not begin with `rule`."""
        splits: dict[Node, _Split] = {rule: (EMPTY_TEXT, NOTHING)}
        for part, leading in with_children(node, self._leading, self.builder.work, splits):
            if leading and not splits.keys().isdisjoint(leading):
                splits[part] = self._split_part(part, leading, splits)
        return splits.get(node, (NOTHING, node))

    def rules(self, node: Node) -> list[Rule]:
        """The open rules that `node` can begin with."""
        parts = postorder(node, self._leading, self.builder.work)
        return [part for part in parts if type(part) is Rule and part in self.builder.open]

    def unloop(self, body: Node, rule: Rule) -> Node:
        """Rewrite as recursion a loop that recursion makes ambiguous: `A = (A x)* y` is `A = A x A | y`."""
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
        return body if options == list(branches(body)) else build.alt(options)

    def unpad(self, body: Node, rule: Rule) -> Node:
        """Drop padding that `rule` has anyway: in `A = ws A x | ws y`, the first `ws` adds nothing."""
        build = self.builder
        ways, pad = [], None
        for way in self._ways(body):
            first = way[0]
            if pad is None and type(first) is Repeat and first.low == 0 and first.high is None:
                pad = first
            elif first is not pad and first is not rule:
                return body
            ways.append(way)
        if pad is None:
            return body
        options: list[Node] = []
        for first, *others in ways:
            tail, rest = (
                self.split(self._join(*others), rule) if first is pad else (NOTHING, self._join(*others))
            )
            options += (self._join(rule, tail), self._join(first, rest))
        return body if set(options[::2]) == {NOTHING} else build.alt(options)

    def _ways(self, body: Node) -> Iterator[Sequence[Node]]:
        """The branches of `body` as lists of items, with each choice that one begins with multiplied out."""
        count = 0
        pending: list[Sequence[Node]] = [(body,)]
        while pending and count + len(pending) <= _MOST_WAYS:
            first, *others = way = pending.pop()
            self.builder.work.spend(len(way))
            if type(first) is Alt:
                pending += [(item, *others) for item in first.items]
            elif type(first) is Seq and first.items:
                pending.append((*first.items[:: self.step], *others))
            else:
                count += 1
                yield way
        yield from pending

    def _join(self, *items: Node) -> Node:
        return NOTHING if items and items[0] is NOTHING else self.builder.seq(items[:: self.step])

    def _leading(self, node: Node) -> Sequence[Node]:
        """The children that `node` can begin with."""
        if node not in self.builder.open or (type(node) is Rule and node not in self.solved):
            return ()
        if type(node) is not Seq:
            return node.items if type(node) is Alt else children(node)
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
            rest = self._join(rest if build.shortest[node.body] else build.non_empty(rest), more)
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
