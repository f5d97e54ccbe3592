"""Regular expressions, in Python's dialect or in ECMA-262's."""

from __future__ import annotations

from functools import cache
from typing import Literal

from maskwright.frontends.normalise.builder import Builder
from maskwright.frontends.regex.anchoring import anchor
from maskwright.frontends.regex.dialects import ReParser, RustParser
from maskwright.frontends.regex.parser import Parser
from maskwright.frontends.source import Source
from maskwright.ir.nodes import NOTHING, Node
from maskwright.ir.table import flatten
from maskwright.limits import Work

__all__ = ["ENGINES", "build", "constant", "parse", "search_as"]

ENGINES = {"rust": RustParser, "re": ReParser}
"""The parsers of the engines that pydantic uses."""


def parse(
    pattern: str, work: Work, *, dialect: Literal["python", "ecma"] = "python", search: bool = False
) -> Node:
    """The regular node for the texts that `pattern` matches whole, or with `search` anywhere."""
    if dialect not in ("python", "ecma"):
        raise ValueError(f'dialect must be "python" or "ecma", not {dialect!r}')
    return build(pattern, Builder(work), ecma=dialect == "ecma", search=search)


def search_as(engine: str, pattern: str, work: Work) -> Node:
    """The texts in which one of the `ENGINES` finds `pattern`."""
    return build(pattern, Builder(work), ecma=False, search=True, parser=ENGINES[engine])


@cache
def constant(pattern: str) -> Node:
    """One of Maskwright's own patterns. It is kept for good, so it must never be a caller's."""
    return flatten(parse(pattern, Work()))


def build(
    pattern: str, builder: Builder, *, ecma: bool, search: bool = False, parser: type[Parser] = Parser
) -> Node:
    """What `parse` gives, as a part of the grammar that `builder` is making."""
    source = Source(pattern, builder.work)
    node = parser(source, builder, 0, len(pattern), ecma=ecma).parse()
    if node is not NOTHING and builder.shortest[node] > builder.work.limits.max_repeat:
        raise source.past("max_repeat", 0)
    return anchor(node, builder, search=search)
