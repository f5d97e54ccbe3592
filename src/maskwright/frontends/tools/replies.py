"""Puts calls, and the text around them, together as a style has it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cache

from maskwright.frontends import markers, regex
from maskwright.frontends.tools.styles import CallLayout, FramedText, Phrase, Style, pattern_of
from maskwright.ir.combine import chain, either, holding, repeat
from maskwright.ir.nodes import ANY_TEXT, EMPTY_TEXT, NOTHING, IfSpecial, Meet, Node, Words, literal
from maskwright.ir.table import flatten
from maskwright.limits import Work


def reply(
    style: Style,
    arguments: Mapping[str, Node],
    *,
    names: Collection[str],
    is_optional: bool,
    most: int | None,
    not_in_text: str | None,
) -> Node:
    """From one to `most` calls, of tools with these `arguments`. If they are optional, text too.

    `names` are those of all the tools that a parser knows, whether or not they may be called.
    """
    layouts = [layout for layout in style.layouts if arguments and (is_optional or not layout.is_slip)]
    by_name = {
        after: markers.one_of((name, chain(_phrase(after), node)) for name, node in arguments.items())
        for after in dict.fromkeys(layout.after_name for layout in layouts)
    }
    calls = {
        layout: chain(
            _phrase(layout.before_name), by_name[layout.after_name], _phrase(layout.after_arguments)
        )
        for layout in layouts
    }
    runs = either(_run(layout, call, most) for layout, call in calls.items())
    text = _free_text(style)
    if names and style.unmarked and (trigger := style.unmarked.trigger):
        text = Meet([text], [holding(Words(sorted(trigger.format(name=name) for name in names)))])
    if not_in_text:
        text = Meet([text], [holding(literal(not_in_text))])

    if style.answer is not None:
        preambles = [repeat(_message(message, text), 0, 1) for message in style.preambles]
        return chain(*preambles, either([runs, _message(style.answer, text) if is_optional else NOTHING]))
    if not is_optional:
        return runs
    if style.unmarked is not None:
        lead = Meet([text], [chain(regex.constant(r"\s*"), literal(style.unmarked.first), ANY_TEXT)])
        return either([text, chain(lead, runs)])
    if not style.text_after:
        return chain(text, repeat(runs, 0, 1))
    if any(layout.opening for layout in layouts):
        # Calls are counted within a section, so a cap leaves one section.
        return chain(text, repeat(chain(runs, text)) if most is None else repeat(runs, 0, 1))
    call = either(calls.values())
    if most is None:
        return chain(text, repeat(chain(call, text)))
    return chain(text, repeat(chain(call, text), 0, most - 1), repeat(call, 0, 1))


def _run(layout: CallLayout, call: Node, most: int | None) -> Node:
    more = repeat(chain(_phrase(layout.separator), call), 0, None if most is None else most - 1)
    run = chain(_phrase(layout.opening), call, more, _phrase(layout.closing))
    return run if layout.unless_special is None else IfSpecial(layout.unless_special, NOTHING, run)


def _message(message: FramedText, text: Node) -> Node:
    return chain(_phrase(message.opening), text, _phrase(message.closing))


@cache
def _free_text(style: Style) -> Node:
    text = markers.text_without(style.triggers)
    return flatten(text if style.unmarked is None else Meet([text], [regex.constant(style.unmarked.looks)]))


@cache
def _phrase(phrase: Phrase) -> Node:
    if not phrase:
        return EMPTY_TEXT
    if "«" not in phrase:
        return flatten(markers.fixed_text(phrase))
    return flatten(markers.with_markers(regex.parse(pattern_of(phrase), Work()), Work(), sign=""))
