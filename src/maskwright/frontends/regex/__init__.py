"""Regular expressions, in Python's dialect or in ECMA-262's."""

from __future__ import annotations

import re
from functools import cache
from typing import Literal

from maskwright.errors import GrammarError
from maskwright.frontends.builder import Builder
from maskwright.frontends.regex.anchoring import anchor
from maskwright.frontends.regex.dialects import ReParser, RustParser
from maskwright.frontends.regex.parser import Parser
from maskwright.frontends.source import Source
from maskwright.ir.nodes import NOTHING, Node
from maskwright.ir.table import flatten
from maskwright.limits import Work

__all__ = ["ENGINES", "build", "constant", "parse", "search_as", "source_of", "with_flags"]

ENGINES = {"rust": RustParser, "re": ReParser}
"""The parsers of the engines that pydantic uses."""
_FLAGS = {re.A: "a", re.I: "i", re.M: "m", re.S: "s", re.X: "x"}
_NAMED_CLASS = re.compile(r"\[\[:\^?[a-z]+:\]")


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


def with_flags(pattern: re.Pattern[str]) -> str:
    """The text of a compiled pattern, with its flags written at the start."""
    if not isinstance(pattern.pattern, str):
        raise TypeError("the pattern is compiled from bytes; compile it from a str")
    flags = "".join(letter for flag, letter in _FLAGS.items() if pattern.flags & flag)
    return (flags and f"(?{flags})") + pattern.pattern


def source_of(pattern: re.Pattern[str]) -> str:
    """A text for `parse` that means what the compiled pattern does."""
    source = with_flags(pattern)
    if named := _NAMED_CLASS.search(source):
        raise GrammarError(f"`re` does not read {named[0][1:]} as a named class; list its characters")
    return source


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
