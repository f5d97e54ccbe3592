"""The output of `batch` as a table: the input's columns, one for each field of the answer, and the rest.

Each record is made from the row's line of JSON, and holds all that a rerun needs, so the table is the only
file. Its last cell is the job's name, by which a whole record is told from one that a killed run left.
"""

from __future__ import annotations

import codecs
import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from maskwright import textfile
from maskwright.cli.batch_records import RowRecord, check_job, check_row
from maskwright.cli.rows import Row, columns_of
from maskwright.frontends import exact_json

DELIMITERS = {".csv": ",", ".tsv": "\t"}

_REST = ("error", "value", "fields", "thought", "partial_text", "cut", "cut_pointer", "max_tokens", "job")
_RECORD = re.compile(rb'[^"\n]*(?:"[^"]*"[^"\n]*)*\n')
_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@－＝＋＠]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")


class CsvFormat:
    is_sorted = True

    def __init__(
        self, rows: Sequence[Row], job: str, keys: Sequence[str], delimiter: str, is_json: bool
    ) -> None:
        """`keys` are those of the answer that get a column."""
        self._rows, self._job, self._keys, self._delimiter = rows, job, keys, delimiter
        self._is_json = is_json
        self._inputs = columns_of(rows)
        taken = {"row", *_REST}
        inputs = [_unique(name, "input.", taken) for name in self._inputs]
        self._names = ["row", *inputs, *(_unique(key, "value.", taken) for key in keys), *_REST]
        # Without the mark, Excel reads the file in the system's legacy encoding.
        self.header = codecs.BOM_UTF8 + self._written(self._names)

    def converted(self, record: RowRecord) -> RowRecord:
        line = json.loads(record.line, parse_float=Decimal, parse_int=_whole_number)
        answer = line["value"] if isinstance(line["value"], dict) else {}
        if self._is_json and not record.failed and line["value"] is None:
            line["value"] = "null"
        inputs = map(self._rows[record.row - 1].get, self._inputs)
        values = [record.row, *inputs, *map(answer.get, self._keys), *map(line.get, _REST)]
        return record._replace(line=self._written(values))

    def finished(self, data: bytes, name: str) -> Iterator[tuple[int, str]]:
        records, end = [], 0
        while found := _RECORD.match(data, end):
            records.append(found[0])
            end = found.end()
        # The header is written whole or not at all, so only a later record can be unfinished.
        if data[end:] and not (records and self._is_unfinished(data[end:])):
            records.append(data[end:])
        number = 1
        for record in records:
            yield number, textfile.decode(record, name)
            number += record.count(b"\n")

    def read(self, text: str) -> RowRecord | None:
        csv.field_size_limit(max(len(text), csv.field_size_limit()))
        try:
            (cells,) = csv.reader(io.StringIO(text, newline=""), delimiter=self._delimiter, strict=True)
        except (csv.Error, ValueError):
            raise ValueError("this is not a record of a table; look for a stray quote") from None
        if cells == list(map(_cell, self._names)) or not any(map(str.strip, cells)):
            return None
        named = dict(zip(self._names, cells, strict=False))
        if len(cells) != len(self._names) or not (named["row"] + named["max_tokens"]).isdecimal():
            raise ValueError("these are not the columns that `maskwright batch` writes for this job")
        check_job(named["job"], self._job)
        number, given = int(named["row"] or 0), cells[1 : 1 + len(self._inputs)]
        check_row(number, self._rows, lambda row: [_cell(row.get(name)) for name in self._inputs] == given)
        line = text.rstrip("\r\n").encode() + b"\r\n"
        is_cut = named["cut"].lower() == "true"
        return RowRecord(number, bool(named["error"]), is_cut, int(named["max_tokens"] or 0), line)

    def _is_unfinished(self, rest: bytes) -> bool:
        """Whether this is the start of a record. If it holds a record's end, an editor has been at it."""
        delimiter = self._delimiter.encode()
        has_an_end = delimiter + self._job.encode() in rest
        return rest.partition(delimiter)[0].isdigit() and not has_an_end

    def _written(self, values: Sequence[Any]) -> bytes:
        csv.writer(text := io.StringIO(), delimiter=self._delimiter).writerow(map(_cell, values))
        return text.getvalue().encode()


def _cell(value: Any) -> str:
    """A text that a spreadsheet would run as a formula gets an apostrophe before it."""
    if value is None:
        return ""
    text = value if isinstance(value, str) else exact_json.dumps(value, ensure_ascii=False)
    # A file of text can hold neither half of a surrogate pair nor NUL, so these get JSON's escapes.
    text = text.encode(errors="backslashreplace").decode().replace("\0", "\\u0000")
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def _whole_number(digits: str) -> int | Decimal:
    return int(digits) if len(digits) < 4000 else Decimal(digits)  # `int` refuses more.


def _unique(name: str, prefix: str, taken: set[str]) -> str:
    while name in taken:
        name = prefix + name
    taken.add(name)
    return name
