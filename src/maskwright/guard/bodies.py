"""Reads a request's body, and finds the constraints in it that count against a quota."""

from __future__ import annotations

import hashlib
import json
import zlib
from collections.abc import Awaitable, Callable, MutableMapping, Sequence
from typing import Any, NamedTuple

from maskwright.frontends import exact_json
from maskwright.guard.identity import first_header
from maskwright.guard.keys import DECODER, key_of
from maskwright.request.compile_queue import count_values
from maskwright.request.constraint import Constraint, RequestError
from maskwright.request.fields import find_constraints, upgrade_guided_fields
from maskwright.request.fields.sglang import find_sglang_constraints
from maskwright.request.fields.tools import with_all_tools

Message = MutableMapping[str, Any]
Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

_FRAMING_HEADERS = (b"content-length", b"content-encoding", b"transfer-encoding")
_UNREADABLE = object()
# Far below Python's recursion limit. A deeper body could pass the guard and then give a 500 in the app.
_MAX_DEPTH = 400
_TOO_DEEP = f"the body is nested too deeply; the most is {_MAX_DEPTH} levels"
_BYTES_PER_VALUE = 16
_VALUES_ALWAYS_ALLOWED = 1_000_000


class TooLarge(Exception):
    """The body exceeds a limit, either as sent or after decompression."""

    def __init__(self, limit: int, unit: str = "bytes") -> None:
        super().__init__(f"The body holds more than {limit:,} {unit}.")


class Findings(NamedTuple):
    fingerprints: frozenset[str]
    rewritten: bytes | None = None
    """The body that the app should get instead."""
    is_unreadable: bool = False
    """The body is not JSON. It could still hold a constraint, so a hash of it is the one fingerprint."""


async def read(scope: Scope, receive: Receive, limit: int) -> bytes | None:
    """The whole body, or None if the client left."""
    declared = first_header(scope["headers"], b"content-length").lstrip(b"0")
    if declared.isdigit() and (len(declared) > 20 or int(declared) > limit):
        raise TooLarge(limit)
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] != "http.request":
            return None
        chunk: bytes = message.get("body", b"")
        if len(body) + len(chunk) > limit:
            raise TooLarge(limit)
        if not message.get("more_body"):
            return bytes(body + chunk) if body else chunk
        body += chunk


def replay(body: bytes, receive: Receive) -> Receive:
    """A `receive` for the app: it returns the body, and then the server's messages, such as a disconnect."""
    waiting = [body]

    async def receive_again() -> Message:
        if waiting:
            return {"type": "http.request", "body": waiting.pop(), "more_body": False}
        return await receive()

    return receive_again


def reframed(scope: Scope, body: bytes) -> Scope:
    """A copy of the scope whose headers describe this uncompressed body."""
    headers = [(name, value) for name, value in scope["headers"] if name not in _FRAMING_HEADERS]
    return {**scope, "headers": [*headers, (b"content-length", b"%d" % len(body))]}


def inspect(body: bytes, limit: int) -> Findings:
    """Raises `TooLarge` or `RequestError`. Content headers are ignored, since the app may ignore them too."""
    try:
        data = _parse(body, limit) if body else None
        if data is _UNREADABLE:
            data = _parse(_unpack(body, limit), limit)
        if data is _UNREADABLE:
            return Findings(frozenset([hashlib.sha256(body).hexdigest()]), is_unreadable=True)
        if not isinstance(data, dict):
            return Findings(frozenset())
        constraints = _constraints_in(data)
        # A constraint sent as a string is parsed too. Check it again, as escapes can hide its commas.
        if texts := [each.source for each in constraints if isinstance(each.source, str)]:
            _check_size(texts, limit)
        if (upgraded := upgrade_guided_fields(data)) is not None:
            constraints = _constraints_in(upgraded)
        fingerprints = frozenset(map(key_of, constraints))
        return Findings(fingerprints, None if upgraded is None else exact_json.dumps(upgraded).encode())
    except RecursionError:
        raise RequestError(_TOO_DEEP) from None


def is_packed(body: bytes) -> bool:
    """Whether the body starts like gzip or zlib data. JSON never starts with these bytes."""
    return body.startswith((b"\x1f\x8b", b"\x78"))


def _constraints_in(data: dict[str, Any]) -> list[Constraint]:
    return [*find_constraints(with_all_tools(data)), *find_sglang_constraints(data)]


def _check_size(texts: Sequence[bytes | str], limit: int) -> None:
    """Bound the number of values before parsing: 32 MB of `{},` would take seconds and a gigabyte."""
    most = max(limit // _BYTES_PER_VALUE, _VALUES_ALWAYS_ALLOWED)
    if sum(map(len, texts)) > most and sum(map(count_values, texts)) > most:
        raise TooLarge(most, "commas and opening brackets")


def _parse(body: bytes, limit: int) -> Any:
    _check_size([body], limit)
    try:
        # As in Starlette, this also reads UTF-16 and UTF-32, and the last of repeated keys wins.
        data = DECODER.decode(body.decode(json.detect_encoding(body), "surrogatepass"))
    except (json.JSONDecodeError, UnicodeDecodeError):
        return _UNREADABLE
    except (ValueError, ArithmeticError):
        raise RequestError("the body holds a number with too many digits") from None
    if body.count(b"{") + body.count(b"[") > _MAX_DEPTH:
        _check_depth(data)
    return data


def _check_depth(data: Any) -> None:
    level = [[data]]
    for _ in range(_MAX_DEPTH + 1):
        children = (each.values() if isinstance(each, dict) else each for each in level)
        level = [child for each in children for child in each if type(child) in (dict, list)]
        if not level:
            return
    raise RequestError(_TOO_DEEP)


def _unpack(body: bytes, limit: int) -> bytes:
    """The decompressed body, or `b""` unless it is exactly one complete gzip or zlib stream."""
    if not is_packed(body):
        return b""
    stream = zlib.decompressobj(wbits=zlib.MAX_WBITS | 32)
    try:
        contents = stream.decompress(body, limit + 1)
    except zlib.error:
        return b""
    if len(contents) > limit:
        raise TooLarge(limit)
    return contents if stream.eof and not stream.unused_data else b""
