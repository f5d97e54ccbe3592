import enum
from collections import OrderedDict
from decimal import Decimal

import pytest

import maskwright as mw
from maskwright.frontends.json_schema import load
from tests.frontends.json_schema.support import refusal

TEXT = '{\r\n\t"const": "é",\r\n\t"minimum": 0.10\r\n}\r\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32"])
def test_bytes_in_any_unicode_encoding(encoding):
    assert load(TEXT.encode(encoding)) == load("\ufeff" + TEXT) == {"const": "é", "minimum": Decimal("0.1")}


def test_python_data_is_copied_to_plain_types():
    class Name(str, enum.Enum):
        A = "a"

    given = OrderedDict(enum=(Name.A, 0.1, True, None), properties={Name.A: {}})
    data = load(given)
    assert ascii(data) == "{'enum': ['a', Decimal('0.1'), True, None], 'properties': {'a': {}}}"
    assert data["properties"]["a"] is not given["properties"][Name.A]
    assert load(data) == data


@pytest.mark.parametrize(
    ("text", "words", "line", "column"),
    [
        ('{"type": "string",\n}', "trailing comma", 1, 18),
        ('{"enum": [1, ]}', "trailing comma", 1, 12),
        ('{\n  // why\n  "type": "string"}', "comments", 2, 3),
        ('{"type": "string" /* why */}', "comments", 1, 19),
        ('{"a": {"b": "}"}, "b": 1,\n "\\u0061": 2}', 'duplicate key "a"', 2, 2),
        ('{"title": "NaN", "maximum": NaN}', "no NaN", 1, 29),
        ("{'type': 'string'}", "double quotes", 1, 2),
        ('{"uniqueItems": True}', "true, false and null", 1, 17),
        ("", "empty", 1, 1),
        ('{"type": "string"} x', "not valid JSON", 1, 20),
    ],
)
def test_bad_text_names_its_cause(text, words, line, column):
    error = refusal(text)
    assert words in error.message
    assert (error.line, error.column) == (line, column)


@pytest.mark.parametrize(
    ("schema", "words", "pointer"),
    [
        ({"enum": [1, {"a/b": float("nan")}]}, "no NaN", "/enum/1/a~1b"),
        ({"required": {"a"}}, "set is not JSON", "/required"),
        ({"properties": {1: {}}}, "keys", "/properties"),
        ([{"type": "string"}], "not an array", ""),
        (None, "not null", ""),
        (int, "pydantic class", ""),
        (b"\xff{}", "UTF-8", None),
    ],
)
def test_bad_data_names_its_place(schema, words, pointer):
    error = refusal(schema)
    assert words in error.message
    assert error.pointer == pointer


def test_brackets_in_strings_are_not_nesting():
    text = '{"title": "\\\\", "description": "\\"' + "[" * 500 + '"}'
    assert len(load(text)) == 2


def test_nesting_is_measured_alike_in_text_and_data():
    limits = mw.Limits(max_nesting=3)
    assert load('{"a": [[]], "b": [[]]}', limits) == load({"a": [[]], "b": [[]]}, limits)
    for schema in ('{"a": [[[]]]}', {"a": [[[]]]}):
        assert refusal(schema, limits=limits).limit == "max_nesting"


def test_a_duplicate_key_in_a_very_long_text_is_named_without_a_search_for_its_line():
    with pytest.raises(mw.GrammarError, match=r'^duplicate key "enum"'):
        load('{"enum": [' + "1," * 200_000 + '1], "enum": []}')
