"""What a stream shows of an answer that is still being written."""

from __future__ import annotations

import codecs
import re
from typing import Any

_ESCAPE = re.compile(r"\\.", re.DOTALL)
_IN_NUMBERS = "0123456789.eE+-"


def text_so_far(draft: bytes) -> str:
    """Less a character of which only some bytes are there."""
    return codecs.getincrementaldecoder("utf-8")("replace").decode(draft)


def data_so_far(draft: bytes) -> Any:
    """Unfinished JSON as plain data, or `None`. A string may be unfinished, but 12 never stands for 125."""
    from pydantic_core import from_json

    text = text_so_far(draft)
    is_in_string = _ESCAPE.sub("", text).count('"') % 2
    try:
        return from_json(text if is_in_string else text.rstrip(_IN_NUMBERS), allow_partial="trailing-strings")
    except ValueError:
        return None
