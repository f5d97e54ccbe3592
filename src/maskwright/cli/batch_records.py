"""The line of JSON that `batch` writes for each row. Every later release must read these lines."""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Sequence
from decimal import Decimal
from hashlib import sha256
from typing import Any, NamedTuple

from maskwright.cli import prompting
from maskwright.cli.rows import Row
from maskwright.compiler.recipe import Recipe
from maskwright.decoding import Answer, GenerationError
from maskwright.frontends import exact_json

_LINE_START = b'{"row": '
_STRING_OR_GAP = re.compile(r'("(?:[^"\\]+|\\.)*")|\s+')

# A job's name is stored in its lines, so it must not change when a default does. An option whose flag is not
# given is therefore hashed with the value that it had in version 0.1.0.
_HASHED_DEFAULTS: dict[str, dict[str, Any]] = {
    "json_schema": {"property_order": "required"},
    "lark": {"longest_match": None},
    "structural_tag": {"property_order": None},
    "tools": {"property_order": None, "marks_in_strings": False},
}
_HASHED_WRITING_DEFAULTS = {"extra_keys": False, "ascii_escapes": False, "max_digits": 32}


class RowRecord(NamedTuple):
    """One line, and what a rerun needs to know of it."""

    row: int
    failed: bool
    cut: bool
    max_tokens: int
    """0 if the line does not say, as those of version 0.1.0 do not."""
    line: bytes

    @property
    def is_final(self) -> bool:
        return not (self.failed or self.cut)


def job_name(args: argparse.Namespace, template: str, recipe: Recipe) -> str:
    """Tells one job's lines from another's. It leaves out the decoding flags, so a rerun may change them."""
    declared, values = recipe.front_end.options, recipe.front_end.with_defaults(recipe.options)
    options = {
        **_HASHED_DEFAULTS.get(recipe.kind, {}),
        **(_HASHED_WRITING_DEFAULTS if args.for_writing else {}),
        **{name: value for name, value in values.items() if hasattr(args, name)},
    }
    hashed = {
        name: value
        for name, value in sorted(options.items())
        if name in declared and value != declared[name].first_default
    }
    what = [args.model, args.system, template, args.instruction, recipe.kind, recipe.source, hashed]
    return sha256(json.dumps(what, default=str).encode()).hexdigest()[:12]


def record_of(
    number: int, row: Row, answer: Answer[Any], job: str, *, max_tokens: int, is_json: bool
) -> RowRecord:
    value = _json(answer.value)
    if is_json and isinstance(answer.value, str):
        # The model's own text, on one line: read as floats, its numbers could lose digits.
        value = _STRING_OR_GAP.sub(lambda found: found[1] or "", answer.value)
    rest = {
        "error": None if answer.error is None else prompting.problem_with(answer, max_tokens),
        "partial_text": answer.error.text if isinstance(answer.error, GenerationError) else None,
        "cut": answer.cut,
        "cut_pointer": answer.result and answer.result.cut_pointer,
        "max_tokens": max_tokens,
        "input": row,
        "job": job,
    }
    text = f'{number}, "value": {value}, {_json(rest)[1:]}\n'
    # JSON input can hold half of a surrogate pair. It is written as the escape that it was.
    line = _LINE_START + text.encode(errors="backslashreplace")
    return RowRecord(number, answer.error is not None, answer.cut, max_tokens, line)


def read_record(line: str, rows: Sequence[Row], job: str) -> RowRecord:
    """Raises `ValueError` if the line is not this job's output for one of these rows."""
    fields = _parsed(line)
    if not isinstance(fields, dict) or not isinstance(fields.get("row"), Decimal) or "job" not in fields:
        raise ValueError("this was not written by `maskwright batch`")
    if fields["job"] != job:
        raise ValueError("this was written with another model, prompt or constraint")
    number, max_tokens = int(fields["row"]), fields.get("max_tokens")
    # Both sides are compared as floats, since version 0.1.0 rounded the numbers of the input to those.
    if not 1 <= number <= len(rows) or _json(fields.get("input")) != _json(_parsed(_json(rows[number - 1]))):
        raise ValueError(f"row {number} of the input has changed since this was written")
    return RowRecord(
        row=number,
        failed=fields.get("error") is not None,
        cut=bool(fields.get("cut")),
        max_tokens=int(max_tokens) if isinstance(max_tokens, Decimal) else 0,
        line=f"{line.strip()}\n".encode(),
    )


def is_unfinished(line: bytes) -> bool:
    """Whether this is the start of a line, left by a run that was killed while writing it."""
    return _LINE_START.startswith(line[: len(_LINE_START)]) and _parsed(line) is None


def _parsed(line: str | bytes) -> Any:
    try:
        return json.loads(line, parse_int=Decimal)  # `int` refuses a number with thousands of digits.
    except (ValueError, RecursionError):
        return None


def _json(value: Any) -> str:
    return exact_json.dumps(value, ensure_ascii=False)
