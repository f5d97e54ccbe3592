"""Reads text files as editors and shells save them."""

from __future__ import annotations

import codecs
import os
from pathlib import Path

from maskwright.errors import printable

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a UTF-8, UTF-16 or UTF-32 file, less any byte order mark. Line ends are kept as they are.

    Raises `OSError`, or `ValueError` for another encoding.
    """
    return decode(Path(path).read_bytes(), os.fspath(path))


def decode(data: bytes, name: str) -> str:
    """As `read_text`, for the contents of the file called `name`."""
    encoding = _encoding_of(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise ValueError(
            f"{printable(name)}, line {line}: byte 0x{error.object[error.start]:02X} is not valid "
            f"{encoding.removesuffix('-sig').upper()}; save the file as UTF-8"
        ) from None


def _encoding_of(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # Without a mark, mostly-ASCII UTF-16 shows as zeros in every other byte.
    head = data[:256]
    if len(data) % 2 == 0:
        for high, low, encoding in ((1, 0, "utf-16-le"), (0, 1, "utf-16-be")):
            if head[high::2].count(0) > len(head) // 4 and 0 not in head[low::2][:2]:
                return encoding
    return "utf-8"
