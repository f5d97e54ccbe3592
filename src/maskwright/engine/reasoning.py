"""Lets the marker that starts a tool call end a model's thinking, as it does for tool parsers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from maskwright.cache.compilation import Compilation
from maskwright.errors import GrammarError, LimitError


def parts_after_reasoning(answer: Compilation, start: Any, is_optional: Any) -> tuple[Compilation, ...]:
    """The answer's grammar. If a call can end the thinking, also its opening marker and the calls."""
    tools = next(_tool_lists(answer), None)
    if tools is None:
        return (answer,)
    # It is slow to import, and few grammars have tools.
    from maskwright.frontends.tools import STYLES, listing

    options = tools.recipe.front_end.with_defaults(tools.recipe.options)

    def changed(**changes: Any) -> Compilation:
        return Compilation("tools", tools.recipe.source, {**options, **changes}, tools.limits)

    if is_optional is True and tools is answer and isinstance(start, str) and start:
        # Otherwise the thinking could be matched as the answer's free text, which has no `max_tokens`.
        answer = changed(not_in_text=start)
    style = STYLES[options["style"]]
    if style.unmarked or style.answer:
        return (answer,)
    mark = Compilation("choice", style.triggers[:1], {}, tools.limits)
    try:
        calls = changed(tool_choice=listing.read_choice(options["tool_choice"]).required().as_option())
        calls.load()
    except LimitError:
        raise
    except GrammarError:  # There is no tool to call.
        return answer, mark
    return answer, mark, calls


def _tool_lists(grammar: Compilation) -> Iterator[Compilation]:
    if grammar.recipe.kind == "tools":
        yield grammar
    elif grammar.recipe.kind == "any_of":
        for part in dict.fromkeys(grammar.parts):
            yield from _tool_lists(part)
