"""Checks a prompt before a chat template or a tokenizer gets it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from maskwright.errors import printable
from maskwright.integrations import images

# Keys under which some clients put media beside a message's content.
_MEDIA_KEYS = ("image", "images", "audio", "video", "videos")
_IMAGE = {"type": "image"}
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
    return _rendered(render, chat, convert)


def split_images(messages: Iterable[Any]) -> tuple[list[Any], list[images.Source]]:
    """The messages with a bare part for each image, as templates know it, and the images in their order."""
    chat, sources = list(messages), []
    refuse_all_but_text(chat, or_images=True)
    for index, message in enumerate(chat):
        parts = _as_parts(message.get("content") or [])
        try:
            found = [images.source_of(part) for part in parts if images.is_image(part)]
        except ValueError as error:
            raise ValueError(f"message {index} of the prompt has an image, but {error}") from None
        if found:
            sources += found
            chat[index] = {
                **message,
                "content": [_IMAGE if images.is_image(each) else each for each in parts],
            }
    return chat, sources


def render_with_images(render: _Render, chat: list[Any]) -> str:
    """`chat` is what `split_images` gave."""
    text = _rendered(render, chat, _as_parts)
    for index, message in enumerate(chat):
        parts = _as_parts(message.get("content") or [])
        blind = {**message, "content": [part for part in parts if part is not _IMAGE] or _as_parts("")}
        if (
            _IMAGE in parts
            and _rendered(render, [*chat[:index], blind, *chat[index + 1 :]], _as_parts) == text
        ):
            raise ValueError(
                f"the model's chat template leaves out the image in message {index} of the prompt"
            )
    return text


def _rendered(render: _Render, chat: list[Any], convert: Callable[[Any], Any] | None) -> str:
    if convert is not None:
        chat = [
            turn | {"content": convert(turn["content"])} if turn.get("content") else turn
            for turn in map(dict, chat)
        ]
    try:
        return render(chat)
    except Exception as error:  # A template is a program, and may fail with any error.
        raise ValueError(f"the model's chat template refused the messages: {error}") from error


def refuse_all_but_text(messages: Iterable[Any], *, or_images: bool = False) -> None:
    """A chat template skips what it does not know, so the model would answer without seeing it."""
    for index, message in enumerate(messages):
        if not isinstance(message, Mapping):
            raise TypeError(f"item {index} of the prompt is a {type(message).__name__}, not a chat message")
        kinds = [key for key in _MEDIA_KEYS if message.get(key) is not None]
        if (content := message.get("content")) is not None:
            parts = _as_parts(content)
            kinds += [_kind_of(part) for part in parts if not (or_images and images.is_image(part))]
        if other := next((kind for kind in kinds if kind != "text"), None):
            known = "text, and images as parts of `content`" if or_images else "text"
            what = printable(other[:60])
            raise ValueError(
                f"message {index} of the prompt holds `{what}`, but the model takes only {known}"
            )


def token_ids(tokens: Iterable[Any]) -> list[int]:
    """An `int` is kept as the object that it is, since an image's token is one that holds the image."""
    return [token if isinstance(token, int) else operator.index(token) for token in tokens]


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
    return type(part).__name__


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
