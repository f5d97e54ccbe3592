"""A list of texts, of which the output is exactly one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import islice

from maskwright.errors import GrammarError, LimitError
from maskwright.ir.nodes import Node, Words
from maskwright.limits import Work


def parse(choices: Iterable[str], work: Work) -> Node:
    if isinstance(choices, (str, bytes, Mapping)) or not isinstance(choices, Iterable):
        raise GrammarError(
            f'choices must be a list of strings, as in ["yes", "no"], not {type(choices).__name__}'
        )
    texts = list(islice(choices, work.left + 1))
    work.spend(len(texts))
    if not texts:
        raise GrammarError("the list of choices is empty; give at least one")
    size = 0
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            message = f"a choice must be a string, not {type(text).__name__}; put it in quotes"
            raise GrammarError(message, pointer=f"/{index}")
        size += len(text)
        if size > work.limits.max_source_size:
            raise LimitError.past("max_source_size", work.limits.max_source_size)
        try:
            text.encode()
        except UnicodeEncodeError:
            message = "this choice holds a lone surrogate, which UTF-8 cannot spell; remove it"
            raise GrammarError(message, pointer=f"/{index}") from None
    return Words(tuple(dict.fromkeys(texts)))
