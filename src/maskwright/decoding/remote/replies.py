"""Sends a chat request, and reads its reply, whole or as a stream."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import Any

from maskwright.decoding.remote.connection import Connection, Interrupted, Json
from maskwright.decoding.remote.server import ServerError
from maskwright.decoding.results import FinishReason, Result, TraceStep
from maskwright.errors import printable
from maskwright.request.marks import CLOSED_BY_BUDGET, THINKING_ENDED_EARLY

_ROUTE = "/chat/completions"


@dataclass
class Reply:
    text: str = ""
    reasoning: str = ""
    """What a model that thinks by itself wrote first."""
    logprobs: list[Json] = field(default_factory=list)
    ending: Json = field(default_factory=dict)
    """The choice that has the finish reason, with what a server adds beside that."""
    usage: Json = field(default_factory=dict)

    def add(self, chunk: Json) -> Reply:
        """Take in a whole reply, or a chunk of a stream."""
        self.usage = chunk.get("usage") or self.usage
        for choice in chunk["choices"]:
            message = choice.get("message") or choice.get("delta") or {}
            self.text += message.get("content") or ""
            self.reasoning += message.get("reasoning") or message.get("reasoning_content") or ""
            self.logprobs += (choice.get("logprobs") or {}).get("content") or []
            self.ending = choice if choice.get("finish_reason") else self.ending
        return self

    def finished(self) -> Reply:
        """The start of an answer may satisfy the constraint, so only this shows that it is whole."""
        reason = self.ending.get("finish_reason")
        if reason in (None, "abort"):
            raise Interrupted("its reply broke off")
        if reason not in ("stop", "length"):
            raise ServerError(f"the server ended its reply with the reason `{printable(str(reason)[:60])}`")
        return self

    def result(self) -> Result:
        mark = self.ending.get("stop_reason") or self.ending.get("matched_stop")
        reason: FinishReason = "budget" if mark == CLOSED_BY_BUDGET else self.ending["finish_reason"]
        trace = self.ending.get("trace")
        return Result(
            text=self.text,
            token_ids=(),
            remote_tokens=self.usage.get("completion_tokens") or 0,
            finish_reason=reason,
            recoveries=(),
            prompt_tokens=self.usage.get("prompt_tokens") or 0,
            forced_tokens=0,
            forward_passes=0,
            cut_pointer=self.ending.get("cut_pointer"),
            thinking_ended_early=mark == THINKING_ENDED_EARLY,
            thought=self.reasoning or None,
            trace=None if trace is None else tuple(TraceStep(**step) for step in trace),
        )


async def chat(connection: Connection, body: Json, show: Callable[[str], None] | None = None) -> Reply:
    """With `show`, the reply is streamed, and that gets its text so far. After a retry it starts again."""
    if show is None:
        return await connection.post(_ROUTE, body, lambda whole: Reply().add(whole).finished())

    async def read(chunks: AsyncIterator[Any]) -> Reply:
        reply = Reply()
        async for chunk in chunks:
            show(reply.add(chunk).text)
        return reply.finished()

    streamed = {**body, "stream": True, "stream_options": {"include_usage": True}}
    return await connection.post_for_stream(_ROUTE, streamed, read)
