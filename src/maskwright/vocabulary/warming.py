"""Computes, while a vocabulary loads, the masks that most grammars have in common."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import chain, product
from typing import Any

from maskwright import _core
from maskwright.frontends import json_schema
from maskwright.frontends.json_schema.options import SchemaOptions
from maskwright.frontends.options import writing_defaults_in
from maskwright.ir import program
from maskwright.ir.nodes import MAX_CODE_POINT, NOTHING, Alt, Chars, Node, Repeat, Rule, Seq, literal
from maskwright.limits import Work

# A smaller trie is walked in less time than warming takes.
_MIN_TRIE_NODES = 20_000
# About the longest token. A string with more room than that has the mask of an unbounded one.
_COUNTED_LENGTH = 130

_WHEN_WRITING = {**writing_defaults_in(SchemaOptions), "for_writing": True}

_SAMPLES: list[tuple[dict[str, Any], Any]] = [
    ({"type": "string"}, "Some text"),
    ({"type": "string", "minLength": 1}, "Some text"),
    ({"type": "integer"}, -12345),
    ({"type": "integer", "minimum": 0}, 12345),
    ({"type": "number"}, -1234.5),
    ({"type": "number", "minimum": 0}, 1234.5),
    ({"type": "boolean"}, True),
    ({"type": ["string", "null"]}, None),
    ({"type": "object"}, {"key": [1, "text", {"key": 1.5}]}),
    ({"type": "string", "format": "date-time"}, "2001-02-03T04:05:06.789Z"),
    ({"type": "string", "format": "date"}, "2001-02-03"),
    ({"type": "string", "format": "email"}, "some.one@mail.example"),
    ({"type": "string", "format": "uri"}, "https://www.example.org/some/path?key=value"),
]


def warm_up(vocabulary: _core.Vocabulary, size: int) -> None:
    """Changes no mask: it only fills the cache that the first requests would."""
    if vocabulary.stats()["trie_nodes"] < _MIN_TRIE_NODES:
        return
    row = memoryview(bytearray((size + 31) // 32 * 4)).cast("i")
    for root, texts in chain(_schemas(), _languages()):
        compiled = program.load(root)
        for text in texts:
            matcher = _core.Matcher(compiled, vocabulary, (), None, (), None)
            for byte in text.encode():
                matcher.fill_bitmask(row)
                matcher.accept_bytes(bytes([byte]))
    _core.prepare_blocks_at_leisure()


def _schemas() -> Iterator[tuple[Node, list[str]]]:
    for (schema, value), options in product(_documents(), ({}, _WHEN_WRITING)):
        texts = [json.dumps(value, indent=indent) for indent in (None, 2, 4)]
        yield json_schema.parse(schema, Work(), **options).root, texts


def _languages() -> Iterator[tuple[Node, list[str]]]:
    """The names and quoted texts of programming languages.

    The core tells apart three things that may follow a name at once: a mark, a capital and another name.
    """
    letters = ((ord("A"), ord("Z")), (ord("_"), ord("_")), (ord("a"), ord("z")))
    name = Seq((Chars(letters), Repeat(Chars(((ord("0"), ord("9")), *letters)))))
    quoted = [
        Seq(
            (
                literal(mark),
                Repeat(Chars(((0, ord(mark) - 1), (ord(mark) + 1, MAX_CODE_POINT)))),
                literal(mark),
            )
        )
        for mark in "'\""
    ]
    for after_name in (literal(";"), literal("A"), name):
        phrase = Rule("phrase", NOTHING)
        item = Alt((Seq((name, after_name)), *quoted, Seq((literal("("), phrase, literal(")")))))
        phrase.body = Repeat(Seq((Repeat(literal(" ")), item)))
        yield phrase, ["'xy' \"xy\" xyz"]


def _documents() -> Iterator[tuple[dict[str, Any], Any]]:
    for schema, value in _SAMPLES:
        members = {"one": schema, "many": {"type": "array", "items": schema}}
        yield {"type": "object", "properties": members}, {"one": value, "many": [value, value]}
    counted = {"type": "array", "items": {"type": "string", "maxLength": _COUNTED_LENGTH}}
    yield counted, ["x" * _COUNTED_LENGTH]
