"""Refuses an image in a prompt. The model would get its encoding as text, and answer without seeing it."""

from __future__ import annotations

import json
import re
from typing import Any

ADVICE = "only text is supported"

_FILE_START = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)
_DATA_URL = re.compile(r"\s*data:image/[\w.+-]+;base64,")
_PART_TYPES = ("image", "image_url", "input_image")
_PART_SOURCES = ("image", "image_url", "source", "url", "path", "data", "file_id")


def is_image_file(data: bytes) -> bool:
    return _FILE_START.match(data) is not None


def holds_image(value: Any) -> bool:
    """Whether `value` has a data URL of an image, or a chat message's image part, as data or as JSON text."""
    if isinstance(value, str):
        try:
            return holds_image(json.loads(value))
        except (ValueError, RecursionError):
            return _DATA_URL.match(value) is not None
    if isinstance(value, dict):
        has_source = len(value) == 1 or any(key in value for key in _PART_SOURCES)
        return (value.get("type") in _PART_TYPES and has_source) or holds_image(list(value.values()))
    return isinstance(value, list) and any(map(holds_image, value))
