"""Builds a response, and the events of its stream, from the chunks of a chat's reply."""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from maskwright.frontends.tools import listing
from maskwright.limits import Work
from maskwright.server.errors import ApiError
from maskwright.server.planning import Plan
from maskwright.server.replies import Reply
from maskwright.server.responses.request import ResponsesBody
from maskwright.server.scheduler import Update

Json = dict[str, Any]

# For each type of item: the start of its id, and of the names of the events that carry its text.
_ITEMS = {
    "reasoning": ("rs", "response.reasoning_text"),
    "message": ("msg", "response.output_text"),
    "function_call": ("fc", "response.function_call_arguments"),
    "custom_tool_call": ("ctc", "response.custom_tool_call_input"),
}
_IN_EVERY_CHOICE = {"index", "delta", "logprobs", "finish_reason"}


class ResponsesReply:
    """It has the methods of `Reply`, with events for chunks."""

    def __init__(self, plan: Plan, model_name: str) -> None:
        assert isinstance(plan.body, ResponsesBody)
        self._chat = Reply(plan, model_name)
        self._response = _blank_response(plan.body, model_name)
        self._tools = plan.body.asked.tools
        self._finished: list[Json] = []
        self._open: Json | None = None
        """The item that is being written, without its text, which is in `_pieces`."""
        self._pieces: list[str] = []
        self._logprobs: list[Json] = []
        self._events: list[Json] = []
        self._event_count = 0
        for name in ("response.created", "response.in_progress"):
            self._emit(name, response=self.whole())

    def add(self, update: Update) -> list[Json]:
        for chunk in self._chat.add(update):
            (choice,) = chunk["choices"]
            delta = choice["delta"]
            self._write("reasoning", delta.get("reasoning_content"))
            self._write("message", delta.get("content"))
            for call in delta.get("tool_calls", ()):
                if "id" in call:
                    self._begin_call(call["id"], call["function"]["name"])
                self._write_arguments(call["function"]["arguments"])
            if choice["finish_reason"]:
                self._end(choice)
        return self._take_events()

    def last_chunks(self) -> list[Json]:
        self._emit(f"response.{self._response['status']}", response=self.whole())
        return self._take_events()

    def failure(self, error: ApiError) -> list[Json]:
        # The `openai` client raises on an event with the key `error`; others read the fields beside it.
        self._emit("error", code=error.code, message=str(error), param=error.param, **error.body())
        failure = {"code": "server_error" if error.status >= 500 else "invalid_prompt", "message": str(error)}
        self._response |= {"status": "failed", "error": failure}
        return self.last_chunks()

    def whole(self) -> Json:
        return {**self._response, "output": list(self._finished)}

    def _write(self, kind: str, text: str | None) -> None:
        if not text:
            return
        if self._open is None or self._open["type"] != kind:
            self._begin(kind)
        self._pieces.append(text)
        scores: Json = {"logprobs": []} if kind == "message" else {}
        self._emit(f"{_ITEMS[kind][1]}.delta", **self._place(), delta=text, **scores)

    def _begin_call(self, call_id: str, written_name: str) -> None:
        tool = self._tools_by_name[written_name]
        name = tool.definition.data["name"]
        within = {"namespace": written_name.removesuffix(f"__{name}")} if name != written_name else {}
        self._begin(
            "custom_tool_call" if tool.is_custom else "function_call", call_id=call_id, name=name, **within
        )

    @cached_property
    def _tools_by_name(self) -> Mapping[str, listing.ListedTool]:
        return listing.read_tools(self._tools, Work()).tools

    def _write_arguments(self, text: str) -> None:
        if self._open is not None and self._open["type"] == "custom_tool_call":
            self._pieces.append(text)  # Its input stands in a JSON string, and is sent once that is whole.
        else:
            self._write("function_call", text)

    def _begin(self, kind: str, **fields: Any) -> None:
        self._close("completed")
        self._open = {"id": f"{_ITEMS[kind][0]}_{uuid.uuid4().hex}", "type": kind, **fields}
        self._pieces = []
        empty = self._item("in_progress")
        parts = empty.get("content")
        added = empty if parts is None else empty | {"content": []}
        self._emit("response.output_item.added", output_index=len(self._finished), item=added)
        if parts:
            self._emit("response.content_part.added", **self._place(), part=parts[0])

    def _close(self, status: str) -> None:
        if self._open is None:
            return
        item, place = self._item(status), self._place()
        done = f"{_ITEMS[item['type']][1]}.done"
        if "content" in item:
            (part,) = item["content"]
            self._emit(done, **place, **{key: part[key] for key in ("text", "logprobs") if key in part})
            self._emit("response.content_part.done", **place, part=part)
        elif "input" in item:
            self._emit(done.replace(".done", ".delta"), **place, delta=item["input"])
            self._emit(done, **place, input=item["input"])
        else:
            self._emit(done, **place, name=item["name"], arguments=item["arguments"])
        self._emit("response.output_item.done", output_index=len(self._finished), item=item)
        self._finished.append(item)
        self._open = None

    def _end(self, choice: Json) -> None:
        if self._open is None:
            self._begin("message")
        self._logprobs = choice["logprobs"]["content"] if choice["logprobs"] else []
        is_cut = choice["finish_reason"] == "length"
        status = "incomplete" if is_cut else "completed"
        self._close(status)
        usage = self._chat.usage()
        self._response |= {
            "status": status,
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
            "usage": {
                "input_tokens": usage["prompt_tokens"],
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": usage["completion_tokens"],
                "output_tokens_details": usage.get("completion_tokens_details", {"reasoning_tokens": 0}),
                "total_tokens": usage["total_tokens"],
            },
            # What this server adds to a choice, such as `recoveries`.
            **{key: value for key, value in choice.items() if key not in _IN_EVERY_CHOICE},
        }

    def _item(self, status: str) -> Json:
        assert self._open is not None
        item, text = self._open | {"status": status}, "".join(self._pieces)
        if item["type"] == "function_call":
            return item | {"arguments": text}
        if item["type"] == "custom_tool_call":
            with suppress(ValueError):  # A call that was cut off has no input.
                return item | {"input": json.loads(text)[listing.CUSTOM_INPUT]}
            return item | {"input": ""}
        if item["type"] == "reasoning":
            return item | {"summary": [], "content": [{"type": "reasoning_text", "text": text}]}
        part = {"type": "output_text", "text": text, "annotations": [], "logprobs": self._logprobs}
        return item | {"role": "assistant", "content": [part]}

    def _place(self) -> Json:
        assert self._open is not None
        place = {"item_id": self._open["id"], "output_index": len(self._finished)}
        return place if "call_id" in self._open else place | {"content_index": 0}

    def _emit(self, event: str, /, **fields: Any) -> None:
        self._events.append({"type": event, "sequence_number": self._event_count, **fields})
        self._event_count += 1

    def _take_events(self) -> list[Json]:
        events, self._events = self._events, []
        return events


def _blank_response(body: ResponsesBody, model_name: str) -> Json:
    asked = body.asked
    return {
        "id": f"resp_{uuid.uuid4().hex}",
        "object": "response",
        "created_at": int(time.time()),
        "model": model_name,
        "status": "in_progress",
        "error": None,
        "incomplete_details": None,
        "usage": None,
        "store": False,
        "instructions": asked.instructions,
        "max_output_tokens": asked.max_output_tokens,
        "text": {"format": asked.text.format or {"type": "text"}},
        "tools": asked.tools,
        "tool_choice": body.tool_choice or "auto",
        **body.model_dump(include={"parallel_tool_calls", "temperature", "top_p", "metadata"}),
    }
