"""The rows of a JSON Lines or CSV file, and the prompts that a template makes of them."""

from __future__ import annotations

import csv
import io
import json
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable
from decimal import Decimal
from pathlib import PurePath
from typing import Any

from maskwright import textfile
from maskwright.cli import files, images
from maskwright.errors import printable
from maskwright.frontends import exact_json
from maskwright.frontends.json_schema.source import common_mistake
from maskwright.frontends.source import clean, nearest

Row = dict[str, Any]

_ABOVE_HEADER = "remove any title above the header, and put cells that hold the delimiter in double quotes"
# The earlier one wins a tie, since the name of a column often has a comma but seldom a tab.
_DELIMITERS = "\t;,|"
_ONE_COLUMN = "\x1f"  # ASCII's own separator of cells, which no text holds.
_FIRST_ROW = re.compile(r'(?=.*\S)(?:"[^"]*"|.)+')
# Excel's own way to name a file's delimiter.
_DELIMITER_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_PLACEHOLDER = re.compile(r"\{\{([^{}]+)\}\}|\{([^{}]+)\}")
_LIKE_A_NAME = re.compile(r"[^\W\d][\w .-]*")


def read_rows(path: str, encoding: str | None = None) -> list[Row]:
    """Raises `ValueError`, which names the line at fault. Blank rows are left out."""
    name, data = files.name_of(path), files.read_bytes(path)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError(f"{name} is a workbook or an archive; save the sheet as CSV")
    try:
        text = clean(textfile.decode(data, name) if encoding is None else data.decode(encoding))
    except (ValueError, LookupError) as error:
        advice = ", or name its encoding, as in --encoding cp1252"
        raise ValueError(f"{error}{advice}" if encoding is None else f"{name}: {error}") from None
    if text.startswith("```"):
        raise ValueError(f"{name}, line 1: this is a Markdown code block; remove the ``` lines")
    suffix = PurePath(path).suffix.lower()
    is_json = suffix in (".jsonl", ".ndjson", ".json") or (
        suffix not in (".csv", ".tsv") and text.lstrip().startswith(("{", "["))
    )
    try:
        rows = _json_rows(text) if is_json else _csv_rows(text)
    except ValueError as error:
        raise ValueError(f"{name}, {error}") from None
    if not rows:
        raise ValueError(f"{name} has no rows under its header" if text.strip() else f"{name} is empty")
    return rows


def columns_of(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(column for row in rows for column in row))


def _json_rows(text: str) -> list[Row]:
    if text.lstrip().startswith("["):
        raise ValueError("line 1: this is a JSON array; write one JSON object on each line, with no brackets")
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line, object_pairs_hook=_distinct, parse_float=Decimal)
        except json.JSONDecodeError as error:
            general = f"{error.msg.removesuffix(' at')}; JSON Lines has one whole object on each line"
            problem, offset = common_mistake(error) or (general, error.pos)
            raise ValueError(f"line {number}, column {offset + 1}: {problem}") from None
        except (ValueError, ArithmeticError, RecursionError) as error:
            raise ValueError(f"line {number}: {error}") from None
        if not isinstance(row, dict):
            raise ValueError(
                f'line {number}: expected one JSON object on each line, such as {{"text": "..."}}'
            )
        rows.append(row)
    return rows


def _distinct(pairs: list[tuple[str, Any]]) -> Row:
    if repeated := _repeated([key for key, _ in pairs]):
        raise ValueError(f"duplicate key {repeated[0]!r}")
    return dict(pairs)


def _repeated(names: list[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _csv_rows(text: str) -> list[Row]:
    if named := _DELIMITER_LINE.match(text):
        delimiter, text = named[1], text[named.end() - 1 :]
    else:
        delimiter = _delimiter_of(text)
    # The file is in memory already, so no cell is too long.
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    reader, line = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True), 1
    header: list[str] = []
    rows: list[Row] = []
    try:
        for cells in reader:
            if any(map(str.strip, cells[len(header) :])) and header:
                advice = f"put a cell that holds {delimiter!r} in double quotes" if rows else _ABOVE_HEADER
                raise ValueError(f"line {line}: {len(cells)} cells under a header of {len(header)}; {advice}")
            if header and any(map(str.strip, cells)):
                # Spreadsheets may leave out the empty cells at the end of a row.
                padded = cells + [""] * (len(header) - len(cells))
                rows.append({name: cell for name, cell in zip(header, padded, strict=False) if name})
            elif any(map(str.strip, cells)):
                header = [cell.strip() for cell in cells]
                if repeated := _repeated([name for name in header if name]):
                    raise ValueError(f"line {line}: duplicate column {repeated[0]!r}; rename one of them")
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f'line {line}: {error}; close each quote, and write one inside a cell as ""'
        ) from None
    return rows


def _delimiter_of(text: str) -> str:
    """Only the header is sniffed, since the rows hold free text, with commas and quotes of its own."""
    header = found[0] if (found := _FIRST_ROW.search(text)) else ""
    sniffer = csv.Sniffer()
    sniffer.preferred = sorted(_DELIMITERS, key=header.count, reverse=True)
    try:
        return sniffer.sniff(header, _DELIMITERS).delimiter
    except csv.Error:
        return _ONE_COLUMN


class Template:
    """A prompt with `{column}` in it. Other braces, such as those of an example in JSON, stay as they are."""

    def __init__(self, text: str, columns: Collection[str], *, has_images: bool = False) -> None:
        """With `has_images`, each row brings an image, which is enough for the model to go on."""
        self._text, self._has_images = text, has_images
        self._columns: dict[str, str] = {}
        """The column for each name in the prompt."""
        listed = printable(", ".join(f"{{{column}}}" for column in list(columns)[:20]))
        for name in map(_name_in, _PLACEHOLDER.finditer(text)):
            alike = (
                [name]
                if name in columns
                else [each for each in columns if each.casefold() == name.casefold()]
            )
            if len(alike) == 1:
                self._columns[name] = alike[0]
            elif _LIKE_A_NAME.fullmatch(name):
                near = nearest(name, columns)
                found = f"it has {listed}. A CSV file's header must be its first row, with no title above it"
                advice = f"did you mean {{{printable(near)}}}?" if near else found
                raise ValueError(f"the prompt has {{{name}}}, but the input has no such column; {advice}")
        if not (self._columns or has_images):
            raise ValueError(f"the prompt is the same for every row; put in it one of {listed}")

    def fill(self, row: Row) -> str:
        """Raises `ValueError` for a row that would give the model nothing to go on."""
        cells = {name: _cell_text(row, column) for name, column in self._columns.items()}
        if not (self._has_images or any(map(str.strip, cells.values()))):
            names = ", ".join(f"{{{name}}}" for name in cells)
            raise ValueError(f"every cell that the prompt uses is empty in this row: {names}")
        return _PLACEHOLDER.sub(lambda found: cells.get(_name_in(found), found[0]), self._text)


def _cell_text(row: Row, column: str) -> str:
    if column not in row:
        raise ValueError(f"the row has no field {column!r}")
    value = row[column]
    if images.holds_image(value):
        raise ValueError(
            f"the field {column!r} holds an image, which is no text; name it with --image-column"
        )
    if value is None or (isinstance(value, float) and math.isnan(value)):  # pandas has NaN for an empty cell.
        return ""
    return value if isinstance(value, str) else exact_json.dumps(value, ensure_ascii=False)


def _name_in(placeholder: re.Match[str]) -> str:
    return (placeholder[1] or placeholder[2]).strip()
