"""Builds a reply from the decoder's updates, whole or as a stream of chunks."""

from __future__ import annotations

import dataclasses
import time
import uuid
from collections import defaultdict
from typing import Any

from maskwright.decoding import Result
from maskwright.request.marks import CLOSED_BY_BUDGET, mark_for, report_closure
from maskwright.server import logprobs
from maskwright.server.bodies import ChatBody
from maskwright.server.errors import ApiError
from maskwright.server.planning import HOST, Plan
from maskwright.server.scheduler import Update
from maskwright.server.tool_calls import Call

Json = dict[str, Any]


class _Choice:
    def __init__(self, plan: Plan) -> None:
        self._decision = plan.decision
        self._thought_reader = plan.reading.thought_reader()
        self._call_reader = plan.reading.call_reader(streams=plan.body.stream)
        self.text = self.thought = ""
        self.calls: list[Json] = []
        self.result: Result | None = None

    def add(self, update: Update) -> list[Json]:
        """Take an update in, and return it as a chat stream's deltas."""
        self.result = update.result
        text, last = update.text, update.result is not None
        self.thought += update.thought
        deltas: list[Json] = [{"reasoning_content": update.thought}] if update.thought else []
        if self._thought_reader is not None:
            thought, text = self._thought_reader.feed(text, last=last)
            self.thought += thought
            deltas += [{"reasoning_content": thought}] if thought else []
        for part in filter(None, self._call_reader.feed(text, last=last) if self._call_reader else [text]):
            if isinstance(part, str):
                self.text += part
                deltas.append({"content": part})
            elif isinstance(part, Call):
                call = {"id": f"call_{uuid.uuid4().hex[:24]}", "type": "function"}
                deltas.append(
                    {"tool_calls": [{"index": len(self.calls), **call, "function": part._asdict()}]}
                )
                self.calls.append({**call, "function": part._asdict()})
            elif part.text:
                more = {"index": len(self.calls) - 1, "function": {"arguments": part.text}}
                deltas.append({"tool_calls": [more]})
                self.calls[-1]["function"]["arguments"] += part.text
        return deltas

    def message(self) -> Json:
        thought = {"reasoning_content": self.thought} if self.thought else {}
        if self.calls:
            return {"role": "assistant", "content": self.text or None, "tool_calls": self.calls, **thought}
        return {"role": "assistant", "content": self.text, **thought}

    def ending(self) -> Json:
        assert self.result is not None
        reason, ended_early = self.result.finish_reason, self.result.thinking_ended_early
        mark = None
        if reason != "length":
            mark = mark_for(self._decision, is_closed=reason == "budget", thinking_ended_early=ended_early)
        is_whole = reason == "stop" and mark != CLOSED_BY_BUDGET
        recoveries = [
            {"action": each.action, "position": each.position, "explanation": each.explanation}
            for each in self.result.recoveries
        ]
        ending: Json = {
            "finish_reason": "length" if not is_whole else "tool_calls" if self.calls else "stop",
            "stop_reason": mark,
            "recoveries": recoveries,
        }
        if reason == "budget":
            ending["cut_pointer"] = self.result.cut_pointer
        if self.result.fields is not None:
            ending["fields"] = {key: dataclasses.asdict(each) for key, each in self.result.fields.items()}
        if self.result.fields is not None and self.result.labels is not None:
            ending["labels"] = self.result.labels
        if self.result.trace is not None:
            ending["trace"] = [dataclasses.asdict(step) for step in self.result.trace]
        return ending


class Reply:
    def __init__(self, plan: Plan, model_name: str) -> None:
        self._plan = plan
        self._is_chat = isinstance(plan.body, ChatBody)
        self._choices: dict[int, _Choice] = defaultdict(lambda: _Choice(plan))
        prefix = "chatcmpl" if self._is_chat else "cmpl"
        self._head = {"id": f"{prefix}-{uuid.uuid4().hex}", "created": int(time.time()), "model": model_name}

    def add(self, update: Update) -> list[Json]:
        """Take an update in, and return it as chunks."""
        is_new = update.choice not in self._choices
        choice = self._choices[update.choice]
        deltas = choice.add(update)
        if self._is_chat:
            opening = [{"role": "assistant", "content": ""}] if is_new else []
            pieces: list[Json] = [{"delta": delta} for delta in [*opening, *deltas]]
        else:
            pieces = [{"text": delta["content"]} for delta in deltas]
        if update.result:
            nothing: Json = {"delta": {}} if self._is_chat else {"text": ""}
            pieces.append(nothing | self._ending(choice))
            if pieces[-1]["stop_reason"] == CLOSED_BY_BUDGET:
                report_closure(HOST.logger, str(self._head["id"]))
        blank = {"index": update.choice, "logprobs": None, "finish_reason": None}
        return [self._chunk([blank | piece]) for piece in pieces]

    def last_chunks(self) -> list[Json]:
        wanted = self._plan.body.stream_options.include_usage
        return [self._chunk([]) | {"usage": self.usage()}] if wanted else []

    def failure(self, error: ApiError) -> list[Json]:
        """The chunks that end a stream which has failed."""
        return [error.body()]

    def whole(self) -> Json:
        choices = [
            {"index": index}
            | ({"message": choice.message()} if self._is_chat else {"text": choice.text})
            | self._ending(choice)
            for index, choice in sorted(self._choices.items())
        ]
        kind = "chat.completion" if self._is_chat else "text_completion"
        return {**self._head, "object": kind, "choices": choices, "usage": self.usage()}

    def _ending(self, choice: _Choice) -> Json:
        scored = choice.result.logprobs if choice.result else None
        formatted = logprobs.for_chat if self._is_chat else logprobs.for_completion
        return {"logprobs": None if scored is None else formatted(scored), **choice.ending()}

    def _chunk(self, choices: list[Json]) -> Json:
        kind = "chat.completion.chunk" if self._is_chat else "text_completion"
        return {**self._head, "object": kind, "choices": choices}

    def usage(self) -> Json:
        prompt = self._plan.prompt_tokens
        completion = sum(
            choice.result.completion_tokens for choice in self._choices.values() if choice.result
        )
        return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
