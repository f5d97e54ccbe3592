"""The fields of a request. One that is not listed here is refused, so that none is ever ignored."""

from __future__ import annotations

import json
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    model_validator,
)

from maskwright.errors import printable
from maskwright.integrations.images import DATA_URL, PART_TYPES
from maskwright.request.options import ARGUMENT_PREFIX
from maskwright.request.recovery import OnViolation
from maskwright.server.errors import ApiError

# Listing a million would take a gigabyte.
_MAX_PROBLEMS = 10_000
# A processor may make 50 MB of an image, however small its file is.
_MOST_IMAGES = 8
_MOST_LOGPROBS = 20
# How pydantic names the members of a union in an error's place.
_BRANCHES = ("part[", "list[", "literal[", "constrained-", "function-")


def only(*neutral: object) -> AfterValidator:
    """For a feature that the server lacks: the values that ask for none of it."""

    def check(value: object) -> object:
        if not any(value == each and type(value) is type(each) for each in neutral):
            raise ValueError("is not supported by this server; leave it out")
        return value

    return AfterValidator(check)


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        return (
            {key: value for key, value in data.items() if value is not None} if type(data) is dict else data
        )


class StreamOptions(Strict):
    include_usage: bool = False
    include_obfuscation: Annotated[bool, only(False)] = False


class Body(Strict):
    model: str | None = None
    max_tokens: int | None = Field(None, ge=1)
    n: int = Field(1, ge=1)
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    stop: str | Annotated[list[str], Field(max_length=16)] = []
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float = 1.0
    top_k: int = Field(0, ge=-1)
    min_p: float = 0.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    repetition_penalty: float = 1.0
    logit_bias: dict[Annotated[str, Field(pattern=r"^[0-9]{1,10}$")], float] = {}

    on_violation: OnViolation | None = None
    budget: bool | None = None
    instruction: bool | None = None
    think: bool = False
    fields: bool = False
    trace: bool = False
    beams: int = Field(1, ge=1)
    length_penalty: float = 1.0
    vllm_xargs: dict[Annotated[str, Field(pattern=f"^{ARGUMENT_PREFIX}")], Any] = {}
    """Where the vLLM plugin takes its settings, so that one client serves for both servers."""

    # `request.fields` reads and checks these.
    response_format: Any = None
    structured_outputs: Any = None
    guided_json: Any = None
    guided_regex: Any = None
    guided_choice: Any = None
    guided_grammar: Any = None
    guided_whitespace_pattern: Any = None

    user: str = ""
    """A label for the caller's own records, which asks nothing of the server."""
    echo: Annotated[Any, only(False)] = False
    ignore_eos: Annotated[Any, only(False)] = False

    @property
    def logprob_count(self) -> int | None:
        """How many of the likeliest tokens to list at each place, or `None` for no log probabilities."""
        raise NotImplementedError


class CompletionBody(Body):
    prompt: str | list[str] | list[int] | list[list[int]]
    best_of: Annotated[Any, only(1)] = 1
    logprobs: Annotated[int, Field(ge=0, le=_MOST_LOGPROBS)] | Literal[False] = False

    @property
    def logprob_count(self) -> int | None:
        return None if self.logprobs is False else self.logprobs


class TextPart(Strict):
    type: Literal["text"]
    text: str


def _held_in_the_request(url: str) -> str:
    """Anything else would have the server fetch a URL, or read a file of its own."""
    if not DATA_URL.match(url):
        raise ValueError("must start like data:image/png;base64, since this server fetches nothing")
    return url


DataUrl = Annotated[str, AfterValidator(_held_in_the_request)]
ImageDetail = Literal["auto", "low", "high", "original"]
"""Only a hint. The model's processor decides how large an image is."""


IS_TEXT, IS_IMAGE = Tag("part[text]"), Tag("part[image]")


def _tag_of(part: Any) -> str:
    kind = part.get("type") if isinstance(part, dict) else getattr(part, "type", None)
    return (IS_IMAGE if kind in PART_TYPES else IS_TEXT).tag


BY_TYPE = Discriminator(_tag_of)
"""Chooses the class of a message's part, so that an error speaks of the one that was meant."""


class ImageUrl(Strict):
    url: DataUrl
    detail: ImageDetail = "auto"


class ImagePart(Strict):
    type: Literal["image_url"]
    image_url: ImageUrl


class Function(Strict):
    name: str
    arguments: str
    parsed_arguments: Any = None


class ToolCall(Strict):
    id: str
    type: Literal["function"] = "function"
    function: Function
    index: int = 0


class ChatMessage(Strict):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Annotated[Annotated[TextPart, IS_TEXT] | Annotated[ImagePart, IS_IMAGE], BY_TYPE]] = (
        ""
    )
    name: str | None = None
    tool_calls: list[ToolCall] = []
    tool_call_id: str | None = None
    reasoning_content: str = ""
    reasoning: str = ""
    # Clients send a reply back as they hold it, with these.
    parsed: Any = None
    annotations: Annotated[Any, only([])] = []

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join(part.text for part in self.content if isinstance(part, TextPart))

    @property
    def image_count(self) -> int:
        return 0 if isinstance(self.content, str) else sum(type(part) is ImagePart for part in self.content)

    @model_validator(mode="after")
    def _only_users_send_images(self) -> ChatMessage:
        if self.image_count and self.role != "user":
            raise ValueError("has an image, which only a user's message can have")
        return self


def _with_few_images(messages: list[ChatMessage]) -> list[ChatMessage]:
    if sum(message.image_count for message in messages) > _MOST_IMAGES:
        raise ValueError(f"may have at most {_MOST_IMAGES} images in all")
    return messages


class ChatBody(Body):
    messages: Annotated[list[ChatMessage], Field(min_length=1), AfterValidator(_with_few_images)]
    max_completion_tokens: int | None = Field(None, ge=1)
    tools: list[dict[str, Any]] = []
    tool_choice: Any = None
    parallel_tool_calls: bool = True
    max_tool_calls: int | None = Field(None, ge=1)
    chat_template_kwargs: dict[str, Any] = {}
    reasoning_effort: str | None = None
    thinking_token_budget: int | None = Field(None, ge=0)
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=_MOST_LOGPROBS)

    metadata: dict[str, str] = {}
    safety_identifier: str = ""
    prompt_cache_key: str = ""
    store: Annotated[Any, only(False)] = False
    modalities: Annotated[Any, only(["text"])] = ["text"]
    service_tier: Annotated[Any, only("auto", "default")] = "auto"

    @property
    def template_arguments(self) -> dict[str, Any]:
        for name in {"self", "messages", "tools"}.intersection(self.chat_template_kwargs):
            raise ApiError(400, f"`chat_template_kwargs` cannot set `{name}`", param="chat_template_kwargs")
        effort = self.reasoning_effort
        implied = {} if effort is None else {"reasoning_effort": effort, "enable_thinking": effort != "none"}
        return implied | self.chat_template_kwargs

    @property
    def logprob_count(self) -> int | None:
        if self.top_logprobs and not self.logprobs:
            raise ApiError(400, "`top_logprobs` needs `logprobs` to be true", param="top_logprobs")
        return self.top_logprobs if self.logprobs else None


Shape = TypeVar("Shape", bound=Strict)


def parse_json(raw: bytes, fraction: type = float) -> dict[str, Any]:
    try:
        data = json.loads(raw, parse_float=fraction)
    except ValueError as error:
        raise ApiError(400, f"the body cannot be read as JSON: {error}") from None
    except (RecursionError, ArithmeticError):
        raise ApiError(400, "the body is nested too deeply, or holds a number out of range") from None
    if not isinstance(data, dict):
        raise ApiError(400, "the body must be a JSON object")
    return data


def validate(shape: type[Shape], data: dict[str, Any], within: tuple[str | int, ...] = ()) -> Shape:
    """`within` is the place of `data` in the body."""
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        if error.error_count() > _MAX_PROBLEMS:
            raise ApiError(400, "thousands of the body's fields are unknown or of the wrong type") from None
        problems = error.errors(include_url=False, include_input=False, include_context=False)
    # A union reports each of its branches. The one that got furthest is the one that was meant.
    problem = max(problems, key=lambda each: len(each["loc"]))
    place = [str(part)[:60] for part in (*within, *problem["loc"]) if not _is_branch(part)]
    param = printable(".".join(place))
    if problem["type"] == "extra_forbidden":
        raise ApiError(400, f"`{param}` is not supported by this server; leave it out", param=param)
    if problem["type"] == "value_error":
        raise ApiError(400, f"`{param}` {problem['msg'].removeprefix('Value error, ')}", param=param)
    raise ApiError(400, f"`{param or 'the body'}`: {problem['msg']}", param=param or None)


def _is_branch(part: str | int) -> bool:
    return isinstance(part, str) and (part == "str" or part.startswith(_BRANCHES))
