"""Builds nodes in their simplest form. The rewriting itself is in `native/normalise/`."""

from __future__ import annotations

from collections.abc import Sequence

from maskwright._core import Builder
from maskwright.ir.nodes import NOTHING, Alt, Node, Seq
from maskwright.limits import Work

__all__ = ["ENDLESS", "Builder", "branches", "steps"]

ENDLESS = Builder(Work()).shortest[NOTHING]
"""Lengths stop growing here."""


def steps(node: Node) -> Sequence[Node]:
    """`node` as the items of a sequence."""
    return node.items if type(node) is Seq else (node,)


def branches(node: Node) -> Sequence[Node]:
    """`node` as the items of a choice."""
    return node.items if type(node) is Alt else (node,)
