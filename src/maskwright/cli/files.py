"""Reads the files that the command line names."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import PurePath
from typing import Any

from maskwright import textfile
from maskwright.errors import GrammarError, LimitError, place_in, printable
from maskwright.frontends.json_schema.source import parse_json
from maskwright.frontends.source import clean
from maskwright.limits import Limits

STDIN = "-"


def name_of(path: str) -> str:
    return "stdin" if path == STDIN else printable(path)


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Put the file's name before the place in a `GrammarError`."""
    try:
        yield
    except GrammarError as error:
        raise ValueError(f"{name_of(path)}: {error}") from error


def read_bytes(path: str, size: int = -1) -> bytes:
    with nullcontext(sys.stdin.buffer) if path == STDIN else open(path, "rb") as file:
        return file.read(size)


def read_source(path: str, limits: Limits) -> str:
    """A constraint's text, which means the same with any line ends."""
    most = 4 * limits.max_source_size + 4
    data = read_bytes(path, most + 1)
    if len(data) > most:
        raise LimitError.past("max_source_size", limits.max_source_size)
    text = clean(textfile.decode(data, name_of(path)))
    if text.startswith("```"):
        raise GrammarError("this is a Markdown code block; remove the ``` lines", **place_in(text, 0))
    return text


def read_data(path: str, limits: Limits) -> Any:
    """JSON or YAML, told apart by the file's suffix or else by its first character."""
    text = read_source(path, limits)
    if not text.strip():
        raise GrammarError("the file is empty")
    suffix = PurePath(path).suffix.lower()
    looks_like_json = suffix == ".json" or text.lstrip().startswith(("{", "[", "/"))
    if suffix in (".yaml", ".yml") or not looks_like_json:
        from maskwright.cli import yaml_data  # The YAML library is slow to import.

        return yaml_data.parse(text, limits)
    return parse_json(text, limits)
