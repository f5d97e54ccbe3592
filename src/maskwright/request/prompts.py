"""What a server reads from a chat's messages: whether they describe the constraint, and the text to quote."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from maskwright.engine.quotes import marks_a_quote
from maskwright.frontends.json_schema.keywords import QUOTE
from maskwright.instruction import text_of
from maskwright.request.constraint import Constraint
from maskwright.request.options import ARGUMENT_PREFIX

_QUOTE_FROM = f"{ARGUMENT_PREFIX}quote_from"
# Each name costs a search of the prompt, so only the first few are looked for.
_MOST_NAMES = 20


def written_by_client(messages: Iterable[Mapping[str, Any]]) -> str:
    """A model's earlier answers name the fields too, but do not say what they mean."""
    return "\n".join(text_of(each) for each in messages if each.get("role") not in ("assistant", "tool"))


def names_fields(prompt: str, names: Collection[str]) -> bool:
    """Whether the prompt describes an object with these keys, and does not merely use them as words."""
    asks_for_json = "json" in prompt.lower()
    form = r"(?<!\w){0}(?!\w)" if asks_for_json else r"""["'`]{0}["'`]|(?<!\w){0}(?::| \()"""
    is_named = (re.search(form.format(re.escape(name)), prompt) for name in list(names)[:_MOST_NAMES])
    return all(is_named) if names else asks_for_json


def with_text_to_quote(
    arguments: Mapping[str, Any] | None, constraints: Iterable[Constraint], text: str
) -> dict[str, Any] | None:
    """A request's plugin arguments. They are how the user's text reaches the process that compiles."""
    sources = [each.source for each in constraints]
    if marks_a_quote(sources) or any(
        isinstance(source, str) and f'"{QUOTE}"' in source for source in sources
    ):
        return {_QUOTE_FROM: text, **(arguments or {})}
    return None if arguments is None else dict(arguments)
