"""The bytes that can stand for one character, in UTF-8 or in a JSON string."""

import json
from functools import cache

UTF8, JSON, PLAIN_JSON = "utf-8", "json", "plain json"

_SHORT_ESCAPES = {'"': '"', "\\": "\\", "/": "/", "\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t"}
# The least character of each length in UTF-8, and of each kind of escape.
_LANDMARKS = {0, 0x20, 0x7F, 0x80, 0x800, 0xE000, 0x10000, *map(ord, _SHORT_ESCAPES)}


@cache
def encodings(c, encoding):
    """Hexadecimal digits are in lower case: compare with `folded` bytes."""
    char = chr(c)
    if 0xD800 <= c <= 0xDFFF:
        return ()
    if encoding == UTF8:
        return (char.encode(),)
    found = [char] if c >= 0x20 and char not in '"\\' else []
    if char in _SHORT_ESCAPES and (encoding, char) != (PLAIN_JSON, "/"):
        found.append("\\" + _SHORT_ESCAPES[char])
    if encoding == JSON or not 0x20 <= c < 0x7F:
        units = char.encode("utf-16-be").hex()
        found.append("".join("\\u" + units[i : i + 4] for i in range(0, len(units), 4)))
    return tuple(text.encode() for text in found)


def folded(data):
    return data.translate(bytes.maketrans(b"ABCDEF", b"abcdef")) if data.startswith(b"\\u") else data


@cache
def least_characters(begun):
    """Among these is the least character that the bytes `begun` can be part of."""
    found = set(_LANDMARKS)
    for length in range(len(begun), 5):
        found.update(map(ord, (begun + b"\x80" * (length - len(begun))).decode(errors="ignore")))
    for padding in (b"\\u0000", b"\\ud800\\udc00"):
        try:
            found.update(map(ord, json.loads(b'"' + begun + padding[len(begun) :] + b'"')))
        except ValueError:
            continue
    return found
