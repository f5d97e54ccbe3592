"""Turns a schema's source (JSON text, Python data or a pydantic class) into plain data with exact numbers."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from itertools import accumulate
from typing import Any, NoReturn

from maskwright.errors import GrammarError, LimitError, place_in
from maskwright.frontends.json_scanner import Scanner
from maskwright.limits import DEFAULT_LIMITS, Limits

MAX_DIGITS = 4000
"""The most that `max_number_digits` can be raised to: Python does not print much longer integers."""


def load(schema: object, limits: Limits = DEFAULT_LIMITS) -> dict[str, Any] | bool:
    """The schema as dicts, lists, strings, booleans, `None`, and numbers that are `int` or `Decimal`."""
    try:
        if isinstance(schema, (str, bytes, bytearray)):
            data = parse_json(schema, limits)
        elif (isinstance(schema, type) and hasattr(schema, "model_json_schema")) or hasattr(
            schema, "validate_json"
        ):
            from maskwright.frontends.json_schema.pydantic_models import schema_of

            data = Copier(limits).copy(schema_of(schema))
        else:
            data = Copier(limits).copy(schema)
    except RecursionError:
        raise too_deep() from None
    if not isinstance(data, (dict, bool)):
        raise GrammarError(f"a schema is an object or a boolean, not {describe(data)}", pointer="")
    return data


def load_data(source: object, limits: Limits) -> Any:
    """As `load`, for JSON text or Python data that has schemas somewhere in it."""
    return parse_json(source, limits) if isinstance(source, (str, bytes)) else copy_data(source, limits)


def copy_data(data: object, limits: Limits) -> Any:
    """A checked copy of Python data, in which a string is a string and not JSON text."""
    return _ModelCopier(limits).copy(data)


def too_deep() -> LimitError:
    """The error for a `RecursionError`, which a raised `max_nesting` makes possible."""
    return LimitError("the schema nests too deeply for Python's stack; flatten it", "max_nesting")


def describe(value: object) -> str:
    """A short phrase for a value in a message."""
    if isinstance(value, (dict, list)):
        return "an object" if isinstance(value, dict) else "an array"
    text = str(Decimal(value)) if type(value) in (int, Decimal) else json.dumps(value, ensure_ascii=False)  # type: ignore[arg-type]
    return text if len(text) <= 60 else text[:57] + "..."


def pointer_of(path: tuple[str | int, ...]) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


class _Irregular(Exception):
    """Text that Python's decoder would let pass. It holds a message, and any duplicate key."""


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data = dict(pairs)
    if len(data) != len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise _Irregular(f"duplicate key {describe(key)}; keep only one", key)
    return data


def _no_constant(name: str) -> NoReturn:
    raise _Irregular(f"JSON has no {name}; write a number", None)


_DECODER = json.JSONDecoder(object_pairs_hook=_distinct, parse_float=Decimal, parse_constant=_no_constant)
# Finding the place of such an error is slow, and happens before any work is counted.
_LONGEST_SCANNED = 200_000
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_DEPTH_CHANGE = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


def parse_json(source: str | bytes | bytearray, limits: Limits) -> Any:
    """Strict JSON with exact numbers. Errors name the usual causes."""
    text = source if isinstance(source, str) else _decode(source)
    if len(text) > limits.max_source_size:
        raise LimitError.past("max_source_size", limits.max_source_size)
    text = text.removeprefix("\ufeff")
    _check_size(text, limits)
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise _syntax_error(text, error) from None
    except _Irregular as irregular:
        message, key = irregular.args
        place = place_in(text, _offset_of(key, text)) if len(text) <= _LONGEST_SCANNED else {}
        raise GrammarError(message, **place) from None
    except (ValueError, ArithmeticError):
        raise LimitError.past("max_number_digits", limits.max_number_digits) from None


def _decode(data: bytes | bytearray) -> str:
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        raise GrammarError(f"byte {error.start} is not valid {encoding}; save the schema as UTF-8") from None


def _check_size(text: str, limits: Limits) -> None:
    """Measure before decoding, since the decoder recurses in C and cannot be stopped."""
    brackets = text.count("{") + text.count("[")
    if len(text) > limits.max_compile_work and brackets + text.count(",") > limits.max_compile_work:
        raise LimitError.past("max_compile_work", limits.max_compile_work)
    if brackets <= limits.max_nesting:
        return
    data = text.encode("utf-8", "replace").replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = data.translate(_DEPTH_CHANGE, _NOT_STRUCTURE).replace(b'""', b"")
    outside_strings = b"".join(marks.split(b'"')[::2])
    if max(accumulate(memoryview(outside_strings).cast("b")), default=0) > limits.max_nesting:
        raise LimitError.past("max_nesting", limits.max_nesting)


def _syntax_error(text: str, error: json.JSONDecodeError) -> GrammarError:
    if not text.strip():
        return GrammarError("the schema is empty; write {} to allow any JSON", **place_in(text, error.pos))
    general = f"the schema is not valid JSON: {error.msg.removesuffix(' at')}"
    message, offset = common_mistake(error) or (general, error.pos)
    return GrammarError(message, **place_in(text, offset))


def common_mistake(error: json.JSONDecodeError) -> tuple[str, int] | None:
    """The cause of a syntax error and its offset, if it is one that people often make."""
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments; remove this one", error.pos
    if before.endswith(",") and after.startswith(("]", "}")):
        return "JSON allows no trailing comma; remove it", len(before) - 1
    if "trailing comma" in error.msg:  # From Python 3.13.
        return "JSON allows no trailing comma; remove it", error.pos
    if after.startswith(("'", "“", "”")):
        return "JSON strings need plain double quotes", error.pos
    if after.startswith(("True", "False", "None")):
        return "JSON writes true, false and null; use json.dumps, not str", error.pos
    return None


def _offset_of(duplicate: str | None, text: str) -> int:
    """Where an object has that key again, or else the `NaN` or `Infinity` at which the scanner stops."""
    scanner = Scanner(text, len(text))
    pending = [scanner.root]
    while pending:
        value = pending.pop()
        starts = [key.start for key in value.keys if key.text == duplicate]
        if len(starts) > 1:
            return starts[1]
        pending += reversed(value.items)
    return scanner.stopped_at or 0


# Past this length, it pays to check a list of strings, such as an `enum`, without a loop in Python.
_LONG_LIST = 32


class Copier:
    """Checks Python data while copying it. Shared parts count each time, as they would in text."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.values_left = limits.max_compile_work // 2
        self.characters_left = limits.max_source_size

    def copy(self, value: Any, depth: int = 0) -> Any:
        if type(value) is not dict and not isinstance(value, (list, tuple, Mapping)):
            return self.scalar(value)
        if depth >= self.limits.max_nesting:
            raise LimitError.past("max_nesting", self.limits.max_nesting, pointer="")
        is_array = type(value) is not dict and isinstance(value, (list, tuple))
        copied: Any = list(value) if is_array else dict(value)
        if is_array and len(copied) > _LONG_LIST and set(map(type, copied)) == {str}:
            self._count(len(copied) + 2, sum(map(len, copied)))
            return copied
        characters = 0
        for key, item in enumerate(copied) if is_array else copied.items():
            if type(key) is str:
                characters += len(key)
            elif not is_array:
                return self.copy(_with_plain_keys(copied), depth)
            if type(item) is str:
                characters += len(item)
            elif type(item) is not bool and (type(item) is not int or item.bit_length() > 64):
                try:
                    copied[key] = self.copy(item, depth + 1)
                except GrammarError as error:
                    error.pointer = pointer_of((key,)) + (error.pointer or "")
                    raise
        self._count(len(copied) + 2, characters)
        return copied

    def scalar(self, value: Any) -> Any:
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            self._count(0, len(value))
            return str.__str__(value)
        if isinstance(value, int):
            if value.bit_length() > 3 * MAX_DIGITS:
                raise LimitError.past("max_number_digits", self.limits.max_number_digits, pointer="")
            return int(value)
        if not isinstance(value, (float, Decimal)):
            advice = "pass JSON text, a dict of JSON values, a bool or a pydantic class"
            raise GrammarError(f"{type(value).__name__} is not JSON; {advice}", pointer="")
        number = Decimal(float.__repr__(value) if isinstance(value, float) else value)
        if not number.is_finite():
            raise GrammarError(f"JSON has no {number}; write a number", pointer="")
        return number

    def _count(self, values: int, characters: int) -> None:
        self.values_left -= values
        self.characters_left -= characters
        if self.values_left < 0:
            raise LimitError.past("max_compile_work", self.limits.max_compile_work)
        if self.characters_left < 0:
            raise LimitError.past("max_source_size", self.limits.max_source_size)


class _ModelCopier(Copier):
    """Also reads a pydantic class as its schema, and an instance, such as a client's tool, as its fields."""

    def scalar(self, value: Any) -> Any:
        if isinstance(value, type) and hasattr(value, "model_json_schema"):
            return load(value, self.limits)
        if hasattr(value, "model_dump"):
            return self.copy(value.model_dump(by_alias=True, exclude_none=True))
        return super().scalar(value)


def _with_plain_keys(data: dict[Any, Any]) -> dict[str, Any]:
    if not all(isinstance(key, str) for key in data):
        raise GrammarError("the keys of a JSON object are strings; quote them", pointer="")
    return {str.__str__(key): item for key, item in data.items()}
