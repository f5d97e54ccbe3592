"""Images on the command line. One in a prompt's text is refused: the model would get only its encoding."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from maskwright.errors import printable
from maskwright.frontends.source import nearest
from maskwright.integrations.images import DATA_URL, PART_TYPES, URL

_FILE_START = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)
_PART_SOURCES = ("image", "image_url", "source", "url", "path", "data", "file_id")


class ImageColumns:
    """The columns whose cells name image files, or hold data URLs. A relative path starts at `folder`."""

    def __init__(self, names: Sequence[str], columns: Collection[str], folder: Path) -> None:
        for name in names:
            if name not in columns:
                near = nearest(name, columns)
                advice = f"; did you mean {near!r}?" if near else ""
                raise ValueError(f"--image-column is {name!r}, but the input has no such column{advice}")
        self._names, self._folder = names, folder

    def of(self, row: Mapping[str, Any]) -> list[str | Path]:
        """Raises `ValueError` for a row that has none, since the model would answer without seeing it."""
        cells = [row[name] for name in self._names if str(row.get(name) or "").strip()]
        if self._names and not cells:
            raise ValueError(f"this row names no image in {printable(', '.join(self._names))}")
        if not all(isinstance(cell, str) for cell in cells):
            raise ValueError("an image must be given as a file's path or as a data URL")
        return [cell if URL.match(cell) else self._folder / Path(cell.strip()).expanduser() for cell in cells]


def is_image_file(data: bytes) -> bool:
    return _FILE_START.match(data) is not None


def holds_image(value: Any) -> bool:
    """Whether `value` has a data URL of an image, or a chat message's image part, as data or as JSON text."""
    if isinstance(value, str):
        try:
            return holds_image(json.loads(value))
        except (ValueError, RecursionError):
            return DATA_URL.match(value) is not None
    if isinstance(value, dict):
        has_source = len(value) == 1 or any(key in value for key in _PART_SOURCES)
        return (value.get("type") in PART_TYPES and has_source) or holds_image(list(value.values()))
    return isinstance(value, list) and any(map(holds_image, value))
