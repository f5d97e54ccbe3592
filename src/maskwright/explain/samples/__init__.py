"""Writes examples of what a grammar allows, with no model.

A text is *derived* from the grammar's nodes, by choosing a branch of each choice and a count for each repeat.
That reaches every keyword and every key, which a random walk over bytes would rarely hit. A derivation skips
lookarounds and the like, so the core checks each one. If none passes, a random walk over the masks finds a
text that is valid but less readable.
"""

from __future__ import annotations

import operator
from random import Random

from maskwright.cache.compilation import Compilation
from maskwright.errors import GrammarError
from maskwright.explain.samples.derivation import Deriver
from maskwright.explain.samples.graph import NodeGraph
from maskwright.explain.samples.walk import walk

__all__ = ["MAX_COUNT", "sample"]

MAX_COUNT = 10_000
_MAX_LENGTH = 100_000
_FRUITLESS_TRIES = 40


def sample(grammar: Compilation, count: int, seed: int | None) -> list[str]:
    """Up to `count` different texts that `grammar` matches, and at least one."""
    if isinstance(count, bool) or not hasattr(count, "__index__"):
        raise TypeError(f"count must be an int, not {type(count).__name__}")
    if not 1 <= count <= MAX_COUNT:
        raise ValueError(f"count must be from 1 to {MAX_COUNT:,}")
    graph = NodeGraph(grammar.product.node, grammar.limits)
    if graph.root not in graph.shortest:
        raise GrammarError("every output holds a token of some vocabulary, so none can be written as text")
    if graph.shortest[graph.root] > _MAX_LENGTH:
        raise GrammarError(f"every output has over {_MAX_LENGTH:,} characters, which is too long to sample")

    random = Random(None if seed is None else operator.index(seed))
    deriver = Deriver(graph, random)
    found: dict[str, None] = {}
    for guess in (deriver.derive, lambda: walk(grammar.program, random)):
        fruitless = 0
        while len(found) - ("" in found) < count and fruitless < _FRUITLESS_TRIES:
            text = guess()
            if text is None or text in found or not grammar.program.matches(text.encode()):
                # Long texts get fewer tries, so that the work stays in proportion to what is returned.
                fruitless += 1 + graph.shortest[graph.root] // 1000
            else:
                found[text], fruitless = None, 0
        if found:
            # The empty text shows the least, so it comes only where there is room to spare.
            return sorted(found, key=operator.not_)[:count]
    raise GrammarError("no output was found that can be written as text; the grammar may need a vocabulary")
