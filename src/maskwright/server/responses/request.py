"""Reads a request to `/v1/responses` as a chat request."""

from __future__ import annotations

import json
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, model_validator

from maskwright.errors import printable
from maskwright.frontends.tools.listing import CUSTOM_INPUT
from maskwright.request.fields.tools import as_chat_tool
from maskwright.server.bodies import (
    BY_TYPE,
    IS_IMAGE,
    IS_TEXT,
    ChatBody,
    DataUrl,
    ImageDetail,
    Strict,
    only,
    validate,
)
from maskwright.server.errors import ApiError

Json = dict[str, Any]

_LOGPROBS = "message.output_text.logprobs"
_NOTHING_STORED = "this server stores no responses, so send the whole conversation in `input`"
_REFUSED = {
    "previous_response_id": _NOTHING_STORED,
    "conversation": _NOTHING_STORED,
    "messages": "this route calls it `input`",
    "response_format": "this route calls it `text.format`",
    "max_tokens": "this route calls it `max_output_tokens`",
    "max_completion_tokens": "this route calls it `max_output_tokens`",
    "logprobs": f"put {_LOGPROBS!r} in `include`",
    "n": "a response has one output",
    "asked": "leave it out",
}


class _ContentPart(Strict):
    type: Literal["input_text", "output_text", "reasoning_text"]
    text: str
    # Clients send a reply back as they hold it, with these.
    annotations: Any = None
    logprobs: Any = None
    parsed: Any = None


class _ImagePart(Strict):
    type: Literal["input_image"]
    image_url: DataUrl
    detail: ImageDetail = "auto"


class _Item(Strict):
    type: str = "message"
    id: str = ""
    status: str = ""


class _Message(_Item):
    role: Literal["system", "developer", "user", "assistant"]
    content: (
        str | list[Annotated[Annotated[_ContentPart, IS_TEXT] | Annotated[_ImagePart, IS_IMAGE], BY_TYPE]]
    )
    phase: str = ""


class _AnyCall(_Item):
    call_id: str
    name: str
    namespace: str = ""


class _Call(_AnyCall):
    arguments: str
    parsed_arguments: Any = None


class _CustomCall(_AnyCall):
    input: str

    @property
    def arguments(self) -> str:
        """The model knows a custom tool as a function of one text."""
        return json.dumps({CUSTOM_INPUT: self.input}, ensure_ascii=False)


class _Thought(_Item):
    content: list[_ContentPart] = Field([])
    summary: Any = None
    encrypted_content: Any = None


class _CallOutput(_Item):
    call_id: str
    # Some clients repeat these from the call.
    name: str = ""
    namespace: str = ""
    output: str | list[_ContentPart]


class _Text(Strict):
    format: Any = None
    """`request.fields` reads and checks it."""
    verbosity: Annotated[Any, only("medium")] = "medium"


class _Reasoning(Strict):
    effort: str | None = None
    summary: Annotated[Any, only("auto")] = "auto"


class Asked(Strict):
    """The fields that differ from a chat's. The others are left for `ChatBody` to check."""

    model_config = ConfigDict(extra="allow")

    input: str | Annotated[list[Json], Field(min_length=1)]
    instructions: str | None = None
    max_output_tokens: int | None = Field(None, ge=1)
    text: _Text = _Text()
    tools: list[Json] = Field([])
    reasoning: _Reasoning = _Reasoning()
    # Encrypted reasoning is for a client to send back. Here it can send back the plain one.
    include: list[Literal["message.output_text.logprobs", "reasoning.encrypted_content"]] = Field([])
    background: Annotated[Any, only(False)] = False
    truncation: Annotated[Any, only("disabled")] = "disabled"


class ResponsesBody(ChatBody):
    asked: Asked

    @model_validator(mode="before")
    @classmethod
    def _as_chat(cls, data: Json) -> Json:
        for name, advice in _REFUSED.items():
            if data.get(name) is not None:
                raise ApiError(400, f"`{name}` is not supported: {advice}", param=name)
        asked = validate(Asked, data)
        chat = {
            "asked": asked,
            "messages": _messages(asked),
            "max_tokens": asked.max_output_tokens,
            "tools": [as_chat_tool(tool) for tool in asked.tools],
            "logprobs": _LOGPROBS in asked.include or bool(data.get("top_logprobs")),
            "reasoning_effort": asked.reasoning.effort,
        }
        return {**(asked.model_extra or {}), **{key: each for key, each in chat.items() if each is not None}}


def _messages(asked: Asked) -> list[Json]:
    items = [{"role": "user", "content": asked.input}] if isinstance(asked.input, str) else asked.input
    messages: list[Json] = [{"role": "system", "content": asked.instructions}] if asked.instructions else []

    def open_turn() -> Json:
        """A chat has one turn for what are several items here: a thought, a message and calls."""
        if not messages or messages[-1]["role"] != "assistant":
            messages.append({"role": "assistant"})
        return messages[-1]

    for index, item in enumerate(items):
        place = ("input", index)
        match kind := item.get("type") or "message":
            case "message":
                message = validate(_Message, item, place)
                turn = {"role": message.role, "content": _content(message.content)}
                if message.role == "assistant" and "content" not in open_turn():
                    messages[-1] |= turn
                else:
                    messages.append(turn)
            case "function_call" | "custom_tool_call":
                call = (
                    validate(_Call, item, place)
                    if kind == "function_call"
                    else validate(_CustomCall, item, place)
                )
                name = f"{call.namespace}__{call.name}" if call.namespace else call.name
                function = {"name": name, "arguments": call.arguments}
                open_turn().setdefault("tool_calls", []).append({"id": call.call_id, "function": function})
            case "function_call_output" | "custom_tool_call_output":
                result = validate(_CallOutput, item, place)
                messages.append(
                    {"role": "tool", "tool_call_id": result.call_id, "content": _text(result.output)}
                )
            case "reasoning":
                if thought := _text(validate(_Thought, item, place).content):
                    open_turn()["reasoning_content"] = thought
            case other:
                advice = (
                    _NOTHING_STORED if other == "item_reference" else "send text, calls and their outputs"
                )
                message_text = f"an item of type `{printable(str(other)[:60])}` is not supported: {advice}"
                raise ApiError(400, message_text, param=f"input.{index}.type")
    if not messages:
        raise ApiError(400, "`input` holds no message", param="input")
    return messages


def _content(content: str | list[_ContentPart | _ImagePart]) -> str | list[Json]:
    if isinstance(content, str):
        return content
    return [
        {"type": "image_url", "image_url": {"url": part.image_url}}
        if isinstance(part, _ImagePart)
        else {"type": "text", "text": part.text}
        for part in content
    ]


def _text(content: str | list[_ContentPart]) -> str:
    return content if isinstance(content, str) else "\n".join(part.text for part in content)
