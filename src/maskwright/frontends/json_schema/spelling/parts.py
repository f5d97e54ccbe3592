"""Small builders that drop what matches nothing, so that plain emptiness shows without the core."""

from __future__ import annotations

from collections.abc import Iterable

from maskwright.frontends.json_schema.terms import Origin
from maskwright.ir.nodes import EMPTY_TEXT, NOTHING, Alt, Node, Repeat, Seq


class Unspellable(Exception):
    """A keyword cannot be enforced on a shape, in any useful part."""

    def __init__(self, origin: Origin | None, reason: str) -> None:
        self.origin = origin
        self.reason = reason


def either(nodes: Iterable[Node]) -> Node:
    kept = [node for node in nodes if node is not NOTHING]
    return Alt(kept) if len(kept) > 1 else kept[0] if kept else NOTHING


def chain(*nodes: Node) -> Node:
    if NOTHING in nodes:
        return NOTHING
    kept = [node for node in nodes if node is not EMPTY_TEXT] if EMPTY_TEXT in nodes else nodes
    return Seq(kept) if len(kept) > 1 else kept[0] if kept else EMPTY_TEXT


def repeat(node: Node, low: int = 0, high: int | None = None) -> Node:
    if node is NOTHING or high == 0:
        return NOTHING if low else EMPTY_TEXT
    return node if low == high == 1 else Repeat(node, low, high)
