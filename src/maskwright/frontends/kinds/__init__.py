"""The kinds of constraint, by name. Each `Kind` declares its options, and reads and builds its source.

To add one, write a `Kind` in this package, list it below, and give `Grammar` a constructor for it. The
command line and the request formats name the kinds that they take, so add it there too if they
should offer it.
"""

from __future__ import annotations

from typing import Any

from maskwright.frontends.detect import is_lark
from maskwright.frontends.kinds.composed import AfterReasoning, AnyOf, Repetition, Succession
from maskwright.frontends.kinds.grammars import Gbnf, Lark
from maskwright.frontends.kinds.kind import Kind, read_text
from maskwright.frontends.kinds.quotations import Substring
from maskwright.frontends.kinds.schemas import JsonSchema, StructuralTag, Tools
from maskwright.frontends.kinds.texts import Choice, Regex, TextUntil, WholeToken

__all__ = ["KINDS", "Kind", "kind_for", "kind_named"]

KINDS: dict[str, Kind] = {
    kind.name: kind
    for kind in (
        *(JsonSchema(), StructuralTag(), Tools()),
        *(Regex(), Choice(), Substring(), TextUntil(), WholeToken()),
        *(Gbnf(), Lark()),
        *(Succession(), AnyOf(), Repetition(), AfterReasoning()),
    )
}


def kind_named(name: str) -> Kind:
    return KINDS[name]


def kind_for(name: str, source: Any) -> Kind:
    """As `kind_named`, but the name may also be `grammar`, which is whichever notation `source` is in."""
    if name == "grammar":
        name = Lark.name if is_lark(read_text(source, name)) else Gbnf.name
    return KINDS[name]
