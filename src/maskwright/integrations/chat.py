"""Checks a prompt before a chat template or a tokenizer gets it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from maskwright.errors import printable

# Keys under which some clients put media beside a message's content.
_MEDIA_KEYS = ("image", "images", "audio", "video", "videos")
_QUESTION = "Is this question shown?"

_Message = Mapping[str, Any]
_Render = Callable[[list[_Message]], str]


def render_chat(render: _Render, messages: Iterable[Any]) -> str:
    """`render` applies the chat template. It gets each content in the form that the template shows.

    Most templates expect a string, and some a list of parts. Either kind may drop the other form silently.
    """
    chat = list(messages)
    refuse_all_but_text(chat)
    convert = next((each for each in (_as_string, _as_parts) if _is_shown(render, each(_QUESTION))), None)
    if convert is not None:
        chat = [
            turn | {"content": convert(turn["content"])} if turn.get("content") else turn
            for turn in map(dict, chat)
        ]
    try:
        return render(chat)
    except Exception as error:  # A template is a program, and may fail with any error.
        raise ValueError(f"the model's chat template refused the messages: {error}") from error


def refuse_all_but_text(messages: Iterable[Any]) -> None:
    """A chat template skips what it does not know, so the model would answer without seeing it."""
    for index, message in enumerate(messages):
        if not isinstance(message, Mapping):
            raise TypeError(f"item {index} of the prompt is a {type(message).__name__}, not a chat message")
        kinds = [key for key in _MEDIA_KEYS if message.get(key) is not None]
        if (content := message.get("content")) is not None:
            kinds += map(_kind_of, content if isinstance(content, list | tuple) else [content])
        if other := next((kind for kind in kinds if kind != "text"), None):
            raise ValueError(
                f"message {index} of the prompt holds `{printable(other[:60])}`, but only text is supported"
            )


def checked_text(text: str) -> str:
    """Refuses a lone surrogate, on which tokenizers fail without saying why."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise ValueError(f"the prompt is not valid Unicode: it holds {text[error.start]!a}") from None
    return text


def _kind_of(part: Any) -> str:
    if isinstance(part, Mapping):
        return str(part.get("type") or next((key for key in part if key != "text"), "text"))
    return "text" if isinstance(part, str) else type(part).__name__


def _is_shown(render: _Render, content: Any) -> bool:
    try:
        return _QUESTION in render([{"role": "user", "content": content}])
    except Exception:
        return False


def _as_string(content: Any) -> str:
    return "\n".join(part.get("text", "") for part in _as_parts(content))


def _as_parts(content: Any) -> list[_Message]:
    parts = content if isinstance(content, list | tuple) else [content]
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
