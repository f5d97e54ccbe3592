"""The nodes of a compiled grammar, and what the writer of samples needs to know about each."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence

from maskwright import _core
from maskwright.ir import nodes
from maskwright.ir.nodes import Compiled, Node, children
from maskwright.ir.program import load
from maskwright.ir.unflatten import unflatten
from maskwright.limits import Limits

_STATE_BYTES = 2**18


class NodeGraph:
    def __init__(self, table: Compiled, limits: Limits) -> None:
        self.nodes = unflatten(table)
        self.root = self.nodes[-1]
        self.shortest: dict[Node, int] = {}
        """Roughly, each node's fewest characters. One with no text, such as a token, is left out."""
        self._measure()
        self._limits = limits
        self._programs: dict[Node, _core.Program] = {}

    def program(self, node: Node) -> _core.Program:
        """One node as a grammar of its own, so that the core can check a text against it."""
        if node not in self._programs:
            self._programs[node] = load(node, self._limits, _STATE_BYTES)
        return self._programs[node]

    def _measure(self) -> None:
        """Knuth's form of Dijkstra's algorithm: a node is settled once the parts that it needs are."""
        waiting: dict[int, set[Node]] = {}
        users: defaultdict[Node, list[int]] = defaultdict(list)
        ready: list[tuple[int, int]] = []
        for index, node in enumerate(self.nodes):
            match node:
                case nodes.Token() | nodes.Alt(items=[]) | nodes.Chars(ranges=[]) | nodes.Words(texts=[]):
                    continue
            waiting[index] = set(_needed(node))
            for part in waiting[index]:
                users[part].append(index)
            if not waiting[index]:
                heapq.heappush(ready, (self._length(node), index))
        while ready:
            length, index = heapq.heappop(ready)
            node = self.nodes[index]
            if node in self.shortest:
                continue
            self.shortest[node] = length
            for user in users[node]:
                waiting[user].remove(node)
                if isinstance(self.nodes[user], nodes.Alt):  # One branch is enough.
                    heapq.heappush(ready, (length, user))
                elif not waiting[user]:
                    heapq.heappush(ready, (self._length(self.nodes[user]), user))

    def _length(self, node: Node) -> int:
        parts = [self.shortest[part] for part in _needed(node)]
        match node:
            case nodes.Chars() | nodes.Multiple():
                return 1
            case nodes.Words():
                return min(map(len, node.texts))
            case nodes.Repeat() | nodes.Lazy():
                return node.low * sum(parts)
            case nodes.Meet():
                return max(parts, default=0)
            case nodes.NonEmpty():
                return max(1, *parts)
            case nodes.JsonString():
                return 2 + sum(parts)
            case nodes.JsonObject() | nodes.DistinctArray():
                return 2 + 4 * node.low + sum(4 + part for part in parts)
        return sum(parts)


def below(root: Node) -> Iterable[Node]:
    """`root` and all that it refers to, found as they are asked for."""
    seen, pending = {root}, [root]
    while pending:
        yield pending[-1]
        fresh = [child for child in dict.fromkeys(children(pending.pop())) if child not in seen]
        seen.update(fresh)
        pending += fresh


def _needed(node: Node) -> Sequence[Node]:
    """The children that a node's shortest text is made from."""
    match node:
        case nodes.Repeat(low=0) | nodes.Lazy(low=0) | nodes.Look() | nodes.DistinctArray():
            return ()
        case nodes.Meet():
            return node.all_of
        case nodes.JsonObject():
            return [member.value for member in node.members if member.required]
        case nodes.IfSpecial():
            return (node.otherwise,)
        case nodes.Lexed() | nodes.Spaced():
            return (node.body,)
        case nodes.Lexeme():
            return (node.pattern,)
    return children(node)
