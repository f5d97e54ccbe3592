"""The grammar of a reply that may call the tools in an OpenAI `tools` list.

`listing` reads the list, `styles` says how each family of models writes a call, and `replies` makes the IR.
Free text is sound only if the model's parser finds no call in it, so it holds nothing that could start one.
"""

from __future__ import annotations

import re
from typing import Any

from maskwright.errors import GrammarError, LimitError
from maskwright.frontends.observer import Observer
from maskwright.frontends.structural_tag.arguments import ArgumentCompiler, passed_over
from maskwright.frontends.structural_tag.fields import unknown
from maskwright.frontends.tools import custom, listing, replies
from maskwright.frontends.tools.styles import STYLES, Style
from maskwright.ir.nodes import Node
from maskwright.limits import Work

__all__ = ["STYLES", "parse"]


def parse(
    tools: Any,
    work: Work,
    *,
    tool_choice: Any,
    style: str,
    parallel: bool,
    max_calls: int | None,
    not_in_text: str | None,
    marks_in_strings: bool,
    observer: Observer,
    **json_options: Any,
) -> Node:
    """Free text with calls in it for `"auto"`, calls alone for `"required"`, or one call of a named tool."""
    compiler = ArgumentCompiler(work, json_options, observer)
    if not isinstance(style, str) or style not in STYLES:
        raise GrammarError(unknown("style", style, STYLES))
    if max_calls is not None and max_calls < 1:
        raise GrammarError("max_calls must be at least 1; for no call, set tool_choice to 'none'")
    if max_calls is not None and max_calls > work.limits.max_repeat:
        raise LimitError.past("max_repeat", work.limits.max_repeat)
    listed = listing.read_tools(tools, work)
    mode, chosen = choice = listing.read_choice(tool_choice)
    choice.check_names(listed)

    arguments: dict[str, Node] = {}
    faults = [fault for name, fault in listed.faults if chosen is None or name in chosen]
    for name in () if mode == "none" else listed.tools if chosen is None else chosen:
        try:
            if name in listed.tools:
                arguments[name] = _arguments(listed.tools[name], STYLES[style], compiler, marks_in_strings)
        except LimitError:
            raise
        except GrammarError as error:
            faults.append(error)
    if faults and not arguments and mode != "none":
        raise faults[0]
    observer.warnings += passed_over(faults)
    if listed.hosted:
        kinds = ", ".join(repr(kind[:40]) for kind in list(listed.hosted)[:8])
        observer.warnings.append(
            f"tools of type {kinds} are passed over, since only their provider can run them"
        )
    is_optional = mode in ("auto", "none")
    if not arguments and not is_optional:
        raise GrammarError("a call is required, but there is no tool to call; list at least one")
    most = max_calls if parallel and mode != "named" else 1
    return replies.reply(
        STYLES[style],
        arguments,
        names=listed.tools,
        is_optional=is_optional,
        most=most,
        not_in_text=not_in_text,
    )


def _arguments(
    tool: listing.ListedTool, style: Style, compiler: ArgumentCompiler, marks_in_strings: bool
) -> Node:
    definition = tool.definition
    if not re.fullmatch(style.names, tool.name):
        raise definition.error(f"the name of {tool.title} cannot be written in this style", "name")
    schema, pointer = tool.parameters(), f"{definition.pointer}/parameters"
    if grammar := tool.grammar():
        schema, pointer = custom.enforced_parameters(definition.data["format"]), grammar.pointer
    excludes = () if marks_in_strings and style.arguments == "json" else style.markup
    return compiler.compile(
        schema, pointer, tool.title, is_call=True, style=style.arguments, excludes=excludes
    )
