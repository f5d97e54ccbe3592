"""`"think": true` on a host: one request for the model's free reply, and one for its answer after that.

vLLM's and SGLang's chat requests and replies are pydantic models of OpenAI's shapes, so this serves both.
"""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from typing import Any, NamedTuple

from maskwright.instruction import after_thought
from maskwright.request.marks import CLOSED_BY_BUDGET, mark_for
from maskwright.request.options import ARGUMENT_PREFIX
from maskwright.request.policy import Decision

_DATA = "data: "
# What shapes the answer, and so is left out of the request for the thought. No host has them all.
_OF_THE_ANSWER = (
    *("response_format", "structured_outputs", "regex", "ebnf", "tools", "tool_choice"),
    *("stream", "stream_options", "n", "stop", "min_tokens", "ignore_eos", "logprobs", "top_logprobs"),
    *("request_id", "rid", "max_tokens", "max_completion_tokens"),
)


class ReplyFields(NamedTuple):
    """A host's own names."""

    reasoning: str
    mark: str


class Thought:
    """The reply to the first request. It becomes the reasoning of the reply to the second."""

    def __init__(self, reply: Any, decision: Decision, names: ReplyFields) -> None:
        self._reply, self._names = reply, names
        choice = reply.choices[0]
        # A model that was trained to think has a thought before even this reply.
        parts = (getattr(choice.message, names.reasoning, None), choice.message.content)
        self.text = "\n\n".join(filter(None, parts))
        self.tokens: int = reply.usage.completion_tokens
        self.has_ended = choice.finish_reason != "length"
        self._mark = mark_for(decision, is_closed=False, thinking_ended_early=not self.has_ended)

    def before(self, answer: Any) -> Any:
        """A whole reply, with the thought in it."""
        for choice in answer.choices:
            own = getattr(choice.message, self._names.reasoning, None)
            setattr(choice.message, self._names.reasoning, "\n\n".join(filter(None, (self.text, own))))
            self._mark_choice(vars(choice))
        self._count(vars(answer.usage))
        return answer

    async def before_stream(self, events: AsyncGenerator[Any, None]) -> AsyncIterator[Any]:
        """A stream's events. Each choice gets the whole thought in its first chunk."""
        begun: set[int] = set()
        async with aclosing(events):
            async for event in events:
                text = event.decode() if isinstance(event, bytes) else event
                if not text.startswith(_DATA + "{"):
                    yield event
                    continue
                chunk = json.loads(text.removeprefix(_DATA))
                for choice in chunk.get("choices") or ():
                    if choice["index"] not in begun:
                        begun.add(choice["index"])
                        own = choice["delta"].get(self._names.reasoning) or ""
                        choice["delta"][self._names.reasoning] = self.text + own
                    self._mark_choice(choice)
                if chunk.get("usage"):
                    self._count(chunk["usage"])
                yield _event(chunk)

    def alone(self) -> Any:
        """The whole reply where the thought was cut off, and no answer follows it."""
        message = self._reply.choices[0].message
        message.content = None
        setattr(message, self._names.reasoning, self.text)
        return self._reply

    async def alone_as_stream(self) -> AsyncIterator[str]:
        head = self._reply.model_dump(include={"id", "created", "model", "usage"})
        delta = {"role": "assistant", self._names.reasoning: self.text}
        choice = {"index": 0, "delta": delta, "finish_reason": "length"}
        yield _event({**head, "object": "chat.completion.chunk", "choices": [choice]})
        yield f"{_DATA}[DONE]\n\n"

    def _mark_choice(self, choice: dict[str, Any]) -> None:
        if self._mark and choice.get("finish_reason") not in (None, "length"):
            choice[self._names.mark] = self._mark
            if self._mark == CLOSED_BY_BUDGET:
                choice["finish_reason"] = "length"

    def _count(self, usage: dict[str, Any]) -> None:
        """The host counted the thought as part of the second prompt."""
        usage["completion_tokens"] = (usage.get("completion_tokens") or 0) + self.tokens
        usage["prompt_tokens"] = max(usage["prompt_tokens"] - self.tokens, self._reply.usage.prompt_tokens)
        usage["total_tokens"] = usage["prompt_tokens"] + usage["completion_tokens"]


class Exchange(NamedTuple):
    thought: Thought | None
    """`None` if the host refused the first request."""
    reply: Any
    """What the host made of the last request. `None` if the thought left no room for an answer."""


async def think_first(
    request: Any,
    decision: Decision,
    names: ReplyFields,
    ask_freely: Callable[[Any], Awaitable[Any]],
    ask: Callable[[Any], Awaitable[Any]],
) -> Exchange:
    """The two callbacks run the host's handler, on the request for the thought and on that for the answer."""
    fields = type(request).model_fields
    if "thinking_token_budget" in fields:
        # It limits our thought. The host would take it for one between a reasoning parser's markers.
        request = request.model_copy(update={"thinking_token_budget": None})
    room = request.max_completion_tokens or vars(request).get("max_tokens")
    limit = decision.thought_tokens(room)
    free = {
        name: fields[name].get_default(call_default_factory=True) for name in _OF_THE_ANSWER if name in fields
    }
    free["max_completion_tokens"] = min(filter(None, (room, limit)), default=None)
    arguments = getattr(request, field := decision.settings.host.arguments_field) or {}
    free[field] = {
        key: each for key, each in arguments.items() if not key.startswith(ARGUMENT_PREFIX)
    } or None
    reply = await ask_freely(request.model_copy(update=free, deep=True))
    if not hasattr(reply, "choices"):
        return Exchange(None, reply)
    thought = Thought(reply, decision, names)
    left = room and room - thought.tokens
    if left == 0 or not (thought.has_ended or thought.tokens == limit):
        return Exchange(thought, None)
    turns = type(request)(model=request.model, messages=after_thought([], thought.text)).messages
    update = {"messages": [*request.messages, *turns], "max_tokens": None, "max_completion_tokens": left}
    return Exchange(thought, await ask(request.model_copy(update=update)))


def _event(chunk: dict[str, Any]) -> str:
    return f"{_DATA}{json.dumps(chunk)}\n\n"
