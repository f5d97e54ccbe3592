"""Finds the part of the constraint's source that the output is in."""

from __future__ import annotations

from typing import Any

from maskwright import _core
from maskwright.cache.compilation import Compilation
from maskwright.errors import GrammarError
from maskwright.explain.json_cause import find_cause
from maskwright.explain.output import ReplayableOutput
from maskwright.explain.trace import Trace, trace_of
from maskwright.explain.violation import OpenRule
from maskwright.frontends.markers import shared_length
from maskwright.frontends.observer import SchemaUse

_SCHEMAS_TRIED = 4


def locate(
    grammar: Compilation, output: ReplayableOutput, refused: bytes, matcher: _core.Matcher
) -> dict[str, Any]:
    """The fields of a `Violation` that name a rule or a keyword. `matcher` stands after `output`."""
    recipe = grammar.recipe
    allowed = _core.next_bytes(matcher)
    if whole := recipe.front_end.whole_schema(recipe.source, recipe.options):
        return find_cause(whole, output.text(), refused, allowed, grammar.limits)
    trace = trace_of(grammar)
    if trace is None:
        return {}
    try:
        traced = output.replay(trace.program)
        if traced is None:
            return {}
        stacks = _core.open_labels(traced)
        fields: dict[str, Any] = {"rule_stack": _rule_stack(trace, stacks)}
        causes = []
        for tag, use in list(_open_schemas(trace, stacks).items())[:_SCHEMAS_TRIED]:
            text = _text_under(tag, _core.Matcher(traced), output)
            causes.append((len(text), find_cause(use, text, refused, allowed, grammar.limits)))
    except GrammarError:
        return {}  # Labels slow matching, so the labelled copy can exceed a limit that the grammar does not.
    return fields | max(causes, key=lambda cause: cause[0], default=(0, {}))[1]


def _rule_stack(trace: Trace, stacks: list[list[int]]) -> tuple[OpenRule, ...]:
    """The rules that every way to go on is in."""
    stacks = [[tag for tag in stack if isinstance(trace.places[tag], OpenRule)] for stack in stacks]
    stacks = [stack for stack in stacks if stack]
    if not stacks:
        return ()
    deepest = max(stacks, key=len)
    # A way that has left a rule which the others are still in does not contradict them.
    rivals = [stack for stack in stacks if stack != deepest[: len(stack)]]
    shared = deepest[: shared_length([deepest, *rivals])] or deepest
    return tuple(place for tag in shared if isinstance(place := trace.places[tag], OpenRule))


def _open_schemas(trace: Trace, stacks: list[list[int]]) -> dict[int, SchemaUse]:
    """The innermost schema of each way to go on."""
    found = {}
    for stack in stacks:
        for tag in reversed(stack):
            if isinstance(place := trace.places[tag], SchemaUse):
                found[tag] = place
                break
    return found


def _text_under(tag: int, matcher: _core.Matcher, output: ReplayableOutput) -> bytes:
    """The end of the output since the label `tag` opened. It rewinds `matcher`."""

    def is_open() -> bool:
        return any(tag in stack for stack in _core.open_labels(matcher))

    step = len(output.steps)
    while step and is_open():
        matcher.rollback()
        step -= 1
    if is_open():
        return output.text()
    first = output.bytes_of(output.steps[step])
    start = len(first)
    for index in range(len(first)):
        if not matcher.accept_bytes(first[index : index + 1]):
            break
        start = min(start, index + 1) if is_open() else len(first)
    return first[start:] + output.text(step + 1)
