"""A list of texts, of which the output is exactly one."""

from __future__ import annotations

from collections.abc import Sequence

from maskwright.errors import GrammarError
from maskwright.ir.nodes import Node, Words
from maskwright.limits import Work


def parse(choices: Sequence[str], work: Work) -> Node:
    work.spend(len(choices))
    if not choices:
        raise GrammarError("the list of choices is empty; give at least one")
    for index, text in enumerate(choices):
        try:
            text.encode()
        except UnicodeEncodeError:
            message = "this choice holds a lone surrogate, which UTF-8 cannot encode; remove it"
            raise GrammarError(message, pointer=f"/{index}") from None
    return Words(tuple(dict.fromkeys(choices)))
