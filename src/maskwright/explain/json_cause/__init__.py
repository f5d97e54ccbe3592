"""Names the value and the keyword behind a refusal in JSON text."""

from __future__ import annotations

import codecs
import json
import re
from typing import Any

from maskwright.errors import GrammarError, printable
from maskwright.explain.json_cause import keys
from maskwright.explain.json_cause.checker import Checker
from maskwright.explain.json_cause.faults import Fault, shown
from maskwright.frontends.json_scanner import Scanner, Value
from maskwright.frontends.json_schema.options import CompileOptions, completed
from maskwright.frontends.json_schema.references import Unresolved
from maskwright.frontends.json_schema.repairs import repaired
from maskwright.frontends.json_schema.source import pointer_of
from maskwright.frontends.json_text import MAX_GAP
from maskwright.frontends.observer import SchemaUse
from maskwright.limits import Limits, Work

_WHITESPACE = " \t\n\r"
_LONGEST_PATH = 120
_RESTARTS = 64
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def find_cause(
    use: SchemaUse, before: bytes, refused: bytes, allowed: bytes, limits: Limits
) -> dict[str, Any]:
    """A `Violation`'s message and places. With nothing `refused`, the text ends too early after `before`."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text = decoder.decode(before)
    scanner = _read(use, text, decoder.decode(refused, final=bool(refused)))
    if scanner is None:
        problem = "the arguments are unfinished" if not refused else "the arguments cannot go on like this"
        message = f"in {use.title}: {problem}" if use.title else problem
        return {"message": printable(message), "schema_pointer": use.pointer} if use.notation == "xml" else {}
    options = completed(use.options)

    def check() -> Fault | None:
        try:
            checker = Checker(repaired(use.schema)[0], options, scanner.at, Work(limits))
            return checker.fault_of(scanner.root, use.within)
        except (GrammarError, Unresolved, RecursionError):
            return None  # The output is too deep or too long to check; its path is still worth giving.

    if not refused:
        opened = _close(scanner)
        found = check()
        is_relevant = found is not None and not found.is_guess and found.value is opened
        fault = found if found and is_relevant else _unfinished(scanner)
    else:
        fault = _blame(scanner, check(), options, allowed)

    path = use.path + pointer_of(fault.value.path)
    short = path if len(path) <= _LONGEST_PATH else "..." + path[-_LONGEST_PATH:]
    heading = (f"in {use.title}: " if use.title else "") + (f"`{short}`: " if path else "")
    return {
        "message": printable(heading + fault.message),
        "instance_path": path,
        "schema_pointer": None if fault.place is None else use.pointer + fault.place.pointer(),
        "keyword": fault.keyword,
    }


def _read(use: SchemaUse, before: str, refused: str) -> Scanner | None:
    if use.notation == "xml":
        return None
    if use.notation == "json":
        return _scan(before + refused, len(before), 1 if use.closer else _RESTARTS)
    # A bare string is checked as the JSON string that a parser makes of it.
    text, closer, _ = (before + refused).partition(use.closer)
    if use.notation == "lines":
        before, text = before.removeprefix("\n"), text.removeprefix("\n").removesuffix("\n")
    quoted, opening = (json.dumps(part, ensure_ascii=False) for part in (text, text[: len(before)]))
    is_closed = closer or len(text) <= len(before) < len(before + refused)
    return Scanner(quoted if is_closed else quoted[:-1], len(opening) - 1)


def _scan(text: str, at: int, attempts: int) -> Scanner | None:
    """The value that is open at `at`. In a composed grammar other text, or other values, may precede it."""
    for _ in range(attempts):
        scanner = Scanner(text, at)
        if scanner.stopped_at is None:
            return scanner
        skipped = max(scanner.stopped_at, 1)
        text, at = text[skipped:], at - skipped
    return None


def _blame(scanner: Scanner, fault: Fault | None, options: CompileOptions, allowed: bytes) -> Fault:
    value, at = scanner.current, scanner.at
    repeated = keys.duplicate(value)
    if repeated and (value.keys[-1].end or 0) > at:
        return repeated
    if fault and not fault.is_guess:
        return fault
    message = scanner.error or _layout(scanner, options, allowed) or _cap(value, options)
    if (
        message is None
        and value.kind == "string"
        and _LONE_SURROGATE.search(value.text[:-1] if value.end is None else value.text)
    ):
        message = "a surrogate escape must be one of a pair"
    if message is None and fault:
        return fault
    return Fault(value, at, message or _narrowing(scanner))


def _layout(scanner: Scanner, options: CompileOptions, allowed: bytes) -> str | None:
    name = "whitespace" if options["whitespace_pattern"] is None else "whitespace_pattern"
    setting = f"{name}={options.get(name)!r}"
    if not scanner.in_gap:
        is_needed = allowed.translate(None, b"]}") and not allowed.translate(None, b"]} \t\n\r")
        return (
            f"{setting} asks for whitespace here"
            if is_needed and setting != "whitespace='flexible'"
            else None
        )
    if setting != "whitespace='flexible'":
        return f"{setting} does not allow this whitespace here"
    if (
        not scanner.text[max(scanner.at - MAX_GAP, 0) : scanner.at].strip(_WHITESPACE)
        and scanner.at >= MAX_GAP
    ):
        return f"more than {MAX_GAP} bytes of whitespace in one gap"
    return "no whitespace is allowed here"


def _cap(value: Value, options: CompileOptions) -> str | None:
    length, digits, items = options["max_string_length"], options["max_digits"], options["max_items"]
    if value.kind == "string" and length is not None and len(value.text) > length:
        return f"{shown(value)} is longer than max_string_length={length}"
    if value.kind == "number" and digits is not None and sum(map(str.isdigit, value.raw)) > digits:
        return f"{shown(value)} has more digits than max_digits={digits}"
    if value.kind == "array" and items is not None and len(value.items) > items:
        return f"more items than max_items={items}"
    return None


def _narrowing(scanner: Scanner) -> str:
    value, char = scanner.current, scanner.text[scanner.at]
    if value.kind == "number" and char in "eE":
        return "no exponent makes a valid number of these digits"
    if "\\" in scanner.text[max(scanner.at - 5, 0) : scanner.at + 1]:
        return "this escape is not allowed: keys and constants write printable ASCII as itself"
    return f"no valid document goes on with {char!r} here"


def _close(scanner: Scanner) -> Value | None:
    """Make the innermost open container, or a number that stands alone, look finished."""
    value = scanner.current
    if value.parent is not None and (value.end is not None or value.kind not in ("object", "array")):
        value = value.parent
    if value.kind in ("object", "array", "number"):
        value.end = scanner.at
        return value
    return None


def _unfinished(scanner: Scanner) -> Fault:
    value = scanner.current
    if value.kind in ("object", "array", "string"):
        return Fault(value, scanner.at, f"the {value.kind} is not closed")
    if value.kind == "number" and value.parent is not None:
        return Fault(value.parent, scanner.at, f"the {value.parent.kind} is not closed")
    return Fault(value, scanner.at, f"{shown(value)} is unfinished" if value.kind else "a value is missing")
