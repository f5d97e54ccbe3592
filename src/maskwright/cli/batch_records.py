"""The line of JSON that `batch` writes for each row. Every later release must read these lines."""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from decimal import Decimal
from hashlib import sha256
from typing import Any, NamedTuple

from maskwright import textfile
from maskwright.cli import prompting
from maskwright.cli.rows import Row
from maskwright.compiler.recipe import Recipe
from maskwright.decoding import Answer, GenerationError
from maskwright.frontends import exact_json

LINE_START = b'{"row": '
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
    what += [args.image, args.image_column] if args.image or args.image_column else []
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
        "fields": {pointer: asdict(report) for pointer, report in answer.fields.items()},
        "thought": answer.thought,
        "partial_text": answer.error.text if isinstance(answer.error, GenerationError) else None,
        "cut": answer.cut,
        "cut_pointer": answer.result and answer.result.cut_pointer,
        "max_tokens": max_tokens,
        "input": row,
        "job": job,
    }
    text = f'{number}, "value": {value}, {_json(rest)[1:]}\n'
    # JSON input can hold half of a surrogate pair. It is written as the escape that it was.
    line = LINE_START + text.encode(errors="backslashreplace")
    return RowRecord(number, answer.error is not None, answer.cut, max_tokens, line)


class JsonLines:
    """The lines of one job, for these rows."""

    header = b""
    is_sorted = False

    def __init__(self, rows: Sequence[Row], job: str) -> None:
        self._rows, self._job = rows, job

    def converted(self, record: RowRecord) -> RowRecord:
        return record

    def finished(self, data: bytes, name: str) -> Iterator[tuple[int, str]]:
        last = data.rpartition(b"\n")[2]
        if LINE_START.startswith(last[: len(LINE_START)]) and _parsed(last) is None:
            data = data.removesuffix(last)
        return enumerate(textfile.decode(data, name).split("\n"), 1)

    def read(self, text: str) -> RowRecord | None:
        if not text.strip():
            return None
        fields = _parsed(text)
        if not isinstance(fields, dict) or not isinstance(fields.get("row"), Decimal) or "job" not in fields:
            raise ValueError("this was not written by `maskwright batch`")
        check_job(fields["job"], self._job)
        number, max_tokens = int(fields["row"]), fields.get("max_tokens")
        # Both sides are compared as floats, since version 0.1.0 rounded the numbers of the input to those.
        check_row(number, self._rows, lambda row: _json(fields.get("input")) == _json(_parsed(_json(row))))
        return RowRecord(
            row=number,
            failed=fields.get("error") is not None,
            cut=bool(fields.get("cut")),
            max_tokens=int(max_tokens) if isinstance(max_tokens, Decimal) else 0,
            line=f"{text.strip()}\n".encode(),
        )


def check_job(written: object, job: str) -> None:
    if written != job:
        raise ValueError("this was written with another model, prompt or constraint")


def check_row(number: int, rows: Sequence[Row], is_unchanged: Callable[[Row], bool]) -> None:
    if not (1 <= number <= len(rows) and is_unchanged(rows[number - 1])):
        raise ValueError(f"row {number} of the input has changed since this was written")


def _parsed(line: str | bytes) -> Any:
    try:
        return json.loads(line, parse_int=Decimal)  # `int` refuses a number with thousands of digits.
    except (ValueError, RecursionError):
        return None


def _json(value: Any) -> str:
    return exact_json.dumps(value, ensure_ascii=False)
