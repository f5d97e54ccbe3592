"""Fits a chat to the model's template: how tools and earlier calls are shown, and whether it will think."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from maskwright.engine.grammar import Grammar
from maskwright.frontends.tools import STYLES, listing
from maskwright.frontends.tools.templates import ThinkingMarks, known_style, thinking_marks
from maskwright.limits import Work
from maskwright.request.thinking import HARMONY_THOUGHT, ThoughtMarkers
from maskwright.server.bodies import ChatMessage
from maskwright.server.tool_calls import CallReader, ThoughtReader
from maskwright.vocabulary import Vocabulary

Json = dict[str, Any]

_FALLBACK_STYLE = "hermes"
# A prompt that opens or closes the thinking does so within its last few tokens.
_ENDING_TOKENS = 32
_log = logging.getLogger("maskwright.server")


class Thinking(NamedTuple):
    marks: ThinkingMarks
    has_begun: bool
    """The prompt has the first mark. If not, the model may write it, or answer at once."""

    def before(self, answer: Grammar | None) -> Grammar:
        # Any text, but for a thought that would pass for an answer, and so escape its limit.
        answer = answer or Grammar.from_regex(f"(?s)(?!{re.escape(self.marks.start)}).*")
        start, end = self.marks
        return answer.after_reasoning(
            start=start,
            end=end,
            start_in_prompt=self.has_begun,
            optional=not self.has_begun,
        )


class Reading(NamedTuple):
    """What a reply may hold besides text."""

    style: str = _FALLBACK_STYLE
    schemas: dict[str, Any] | None = None
    """Those of the tools that it may call, by name."""
    is_either: bool = False
    """It is all calls or all text."""
    thinking: Thinking | None = None

    def call_reader(self, *, streams: bool) -> CallReader | None:
        return (
            None
            if self.schemas is None
            else CallReader(STYLES[self.style], self.schemas, either=self.is_either, streams=streams)
        )

    def thought_markers(self) -> ThoughtMarkers | None:
        """What opens and ends a thought, if the reply's grammar has room for one."""
        style = STYLES[self.style]
        if self.thinking is None:
            thinks = self.schemas is not None and any(message.is_thought for message in style.preambles)
            return HARMONY_THOUGHT if thinks else None
        (start, end), has_begun = self.thinking
        has_marked_calls = self.schemas is not None and not (style.unmarked or style.answer)
        return ThoughtMarkers("" if has_begun else start, end, style.triggers[:1] if has_marked_calls else ())

    def thought_reader(self) -> ThoughtReader | None:
        if (markers := self.thought_markers()) is None:
            return None
        if self.thinking is not None:
            return ThoughtReader(markers.start or None, markers.end, markers.other_ends)
        thought = next(message for message in STYLES[self.style].preambles if message.is_thought)
        return ThoughtReader(thought.opening, thought.closing, is_spaced=False)


class ChatFormat:
    """A template in no known style is not given the tools. They are described to it in Hermes's style."""

    def __init__(self, template: str | None, style: str | None = None) -> None:
        """`style` is the operator's choice, in place of the one that the template shows."""
        text, known = template or "", known_style(template)
        self.style = style or known or _FALLBACK_STYLE
        self.takes_effort = any(name in text for name in ("reasoning_effort", "enable_thinking"))
        self._marks = thinking_marks(template)
        if style is None:
            self._is_native = known is not None
        elif style == _FALLBACK_STYLE:
            self._is_native = "<tool_call>" in text
        elif "tools" in text:
            self._is_native = True
        else:
            raise ValueError(
                f"the chat template does not show tools, and the server can describe them only in the style "
                f"{_FALLBACK_STYLE}, not {style}"
            )
        if not (style or known) and "tool_calls" in text:
            _log.warning(
                "The chat template writes tool calls in an unknown style, so Hermes's is asked for; "
                "--tool-style names another"
            )

    def turns(self, messages: Sequence[ChatMessage], tools: list[Json]) -> tuple[list[Json], list[Json]]:
        """The messages for the chat template, and the tools that are left for it to describe."""
        if self._is_native:
            return self._native_turns(messages), tools
        turns = [_in_plain_text(message) for message in messages]
        if tools:
            opening = [turns.pop(0)["content"]] if turns[0]["role"] == "system" else []
            turns.insert(0, {"role": "system", "content": "\n\n".join([*opening, _describe(tools)])})
        return turns, []

    def thinking(self, prompt: Sequence[int], vocab: Vocabulary) -> Thinking | None:
        """`None` if the model does not think, or the prompt has closed its thinking already."""
        if self._marks is None:
            return None
        names = {token: name.encode() for name, token in vocab.special_tokens.items()}
        pieces = [names.get(token) or vocab.decode([token]) for token in prompt[-_ENDING_TOKENS:]]
        ending = b"".join(pieces).decode(errors="replace").rstrip()
        if ending.endswith(self._marks.end):
            return None
        return Thinking(self._marks, has_begun=ending.endswith(self._marks.start))

    def _native_turns(self, messages: Sequence[ChatMessage]) -> list[Json]:
        turns = []
        # Some templates refuse any id that is not of their own form.
        calls: dict[str | None, Json] = {}
        count = 0
        for message in messages:
            turn = _turn(message, message.role, message.text)
            for call in message.tool_calls:
                name, count = call.function.name, count + 1
                function = {"name": name, "arguments": _as_object(call.function.arguments)}
                identifier = STYLES[self.style].call_id.format(name=name, index=count - 1)
                calls[call.id] = {"id": identifier, "type": "function", "function": function}
                turn.setdefault("tool_calls", []).append(calls[call.id])
            if message.role == "tool" and (answered := calls.get(message.tool_call_id)):
                turn = {"name": answered["function"]["name"], **turn, "tool_call_id": answered["id"]}
            if thought := message.reasoning_content or message.reasoning:
                turn["reasoning_content"] = thought
            turns.append(turn)
        return turns


def as_functions(tools: list[Json]) -> tuple[list[Json], dict[str, Any]]:
    """Tools as a template knows them, and their schemas by name. They have compiled, so they are valid."""
    plain = json.loads(json.dumps(tools, default=float))
    functions, schemas = [], {}
    for name, tool in listing.read_tools(plain, Work()).tools.items():
        schemas[name] = tool.parameters()
        function = {**tool.definition.data, "name": name}
        if tool.is_custom:
            grammar = tool.grammar()
            rule = (
                f"The input must match this {grammar.data['syntax']} grammar:\n{grammar.data['definition']}"
                if grammar
                else ""
            )
            description = "\n".join(filter(None, [str(function.get("description") or ""), rule]))
            function = {"name": name, "description": description, "parameters": schemas[name]}
        functions.append({"type": "function", "function": function})
    return functions, schemas


def _as_object(arguments: str) -> Any:
    """Templates go through the arguments one by one. A client may send back some that are no JSON."""
    try:
        return json.loads(arguments or "{}")
    except ValueError:
        return arguments


def _in_plain_text(message: ChatMessage) -> Json:
    calls = [write_call(call.function.name, call.function.arguments) for call in message.tool_calls]
    content = "\n".join(filter(None, [message.text, *calls]))
    if message.role == "tool":
        return _turn(message, "user", f"<tool_response>\n{content}\n</tool_response>")
    return _turn(message, message.role, content)


def _turn(message: ChatMessage, role: str, content: str) -> Json:
    named = {} if message.name is None else {"name": message.name}
    parts = message.model_dump(include={"content"})["content"] if message.image_count else content
    return {"role": "system" if role == "developer" else role, "content": parts, **named}


def _describe(tools: list[Json]) -> str:
    listed = "\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in tools)
    return f"These functions are available:\n{listed}\n\nTo call one, write:\n{write_call('NAME', '{...}')}"


def write_call(name: str, arguments: str) -> str:
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'
