"""Small builders that drop what matches nothing, so that plain emptiness shows without the core."""

from __future__ import annotations

from collections.abc import Iterable

from maskwright.ir.nodes import ANY_TEXT, EMPTY_TEXT, NOTHING, Alt, Node, Repeat, Seq


def either(nodes: Iterable[Node]) -> Node:
    kept = list(nodes)
    if NOTHING in kept:
        kept = [node for node in kept if node is not NOTHING]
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


def holding(node: Node) -> Node:
    """Every text that has one of `node`'s texts in it."""
    return chain(ANY_TEXT, node, ANY_TEXT)
