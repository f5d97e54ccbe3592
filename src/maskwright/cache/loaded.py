"""The result of one compile, which all grammars with its fingerprint and limits share."""

from __future__ import annotations

import math
from collections.abc import Iterable

from maskwright.compiler.product import Product
from maskwright.ir.program import load
from maskwright.limits import Limits

# The Python objects of one entry, its key, and its places in the cache's tables.
_BOOKKEEPING_BYTES = 1024


class LoadedGrammar:
    __slots__ = ("_fixed_bytes", "key", "marked_at", "product", "program")

    def __init__(self, key: str, product: Product, limits: Limits, state_bytes: int) -> None:
        self.key = key
        self.product = product
        self.program = load(product.node, limits, state_bytes)
        self.marked_at = -math.inf
        """When the disk cache was last told that this is in use."""
        self._fixed_bytes = held_bytes(product)

    def weigh(self) -> int:
        """The bytes held now. They grow as matchers reach new states."""
        return self._fixed_bytes + self.program.memory_bytes


def held_bytes(product: Product) -> int:
    """What an entry of the cache takes for a product, without native memory."""
    held = _BOOKKEEPING_BYTES + len(product.node.table)
    if product.unenforced or product.warnings:
        held += _text_bytes(product.warnings) + sum(map(_text_bytes, product.unenforced))
    return held


def _text_bytes(texts: Iterable[str]) -> int:
    return sum(text.__sizeof__() + 32 for text in texts)
