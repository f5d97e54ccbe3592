"""A prompt as the messages of a chat request. An image goes in the request itself, as a data URL."""

from __future__ import annotations

import base64
import io
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from maskwright.decoding.question import Prompt, refuse_several
from maskwright.decoding.remote.connection import Json
from maskwright.instruction import text_of
from maskwright.integrations import images
from maskwright.integrations.chat import checked_text, split_images

if TYPE_CHECKING:
    from PIL.Image import Image

_ORIENTATION = 0x0112


def messages_of(prompt: Prompt) -> list[Json]:
    """Raises `ValueError` or `TypeError` for what a local model refuses too, and for token ids."""
    listed: list[Any] = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
    refuse_several(listed)
    if not any(isinstance(each, Mapping) for each in listed):
        raise TypeError("a server takes a prompt as text or as chat messages, and not as token ids")
    chat, sources = split_images(listed)
    urls = map(_data_url, sources, images.decoded(sources))

    def sent(part: Any) -> Any:
        if images.is_image(part):
            return {"type": "image_url", "image_url": {"url": next(urls)}}
        return {"type": "text", "text": text_of({"content": [part]})}

    messages = []
    for message in chat:
        checked_text(text_of(message))
        content = message.get("content")
        parts = [content] if isinstance(content, Mapping) else content
        is_in_parts = isinstance(parts, list | tuple)
        messages.append({**message, "content": list(map(sent, parts))} if is_in_parts else dict(message))
    return messages


def has_images(messages: list[Json]) -> bool:
    contents = (each["content"] for each in messages if isinstance(each.get("content"), list))
    return any(images.is_image(part) for parts in contents for part in parts)


def _data_url(source: images.Source, image: Image) -> str:
    """The pixels that a local model gets. A JPEG that shows just those goes as it is, being far smaller."""
    from PIL import Image

    if isinstance(source, bytes):
        file = Image.open(io.BytesIO(source))
        if file.format == "JPEG" and file.mode == "RGB" and file.getexif().get(_ORIENTATION, 1) == 1:
            return f"data:image/jpeg;base64,{base64.b64encode(source).decode()}"
    image.save(buffer := io.BytesIO(), "PNG", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
