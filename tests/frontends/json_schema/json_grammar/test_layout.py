import json

import pytest

from tests.frontends.json_schema.support import check, refusal

VALUE = {"a": [1, [], {"b": {}}], "c": None}
SCHEMA = {"properties": {"a": {"items": {"$ref": "#"}}}}


def test_flexible_allows_64_bytes_in_each_gap():
    for template in ("[_]", "[_1_,_2_]", "{_}", '{_"a"_:_[]_,_"b"_:_1_}'):
        parts = template.split("_")
        fits = " \t\r\n" * 16
        too_long = [fits.join(parts[:at]) + fits + " " + fits.join(parts[at:]) for at in range(1, len(parts))]
        check(SCHEMA, [fits.join(parts), "".join(parts)], too_long)
    check(SCHEMA, [], [" 1", "1 ", "[\f]"])


def test_compact():
    check(
        SCHEMA, [json.dumps(VALUE, separators=(",", ":"))], [json.dumps(VALUE), "[ ]"], whitespace="compact"
    )


@pytest.mark.parametrize("indent", [0, 2, 4])
def test_an_indent_is_what_json_dumps_writes(indent):
    others = [json.dumps(VALUE), json.dumps(VALUE, indent=indent + 1)]
    check(SCHEMA, [json.dumps(VALUE, indent=indent)], others, whitespace=indent)


def test_an_indent_bounds_the_depth():
    deepest, past = (json.dumps(json.loads("[" * n + "]" * n), indent=1) for n in (32, 33))
    check(True, [deepest], [past], whitespace=1)


def test_a_pattern():
    check(SCHEMA, ['{ "a" : [1, 2] }'], ["[1,  2]", "[\n]"], whitespace_pattern=" ?")


@pytest.mark.parametrize(
    "options",
    [
        {"whitespace_pattern": r"\s*"},
        {"whitespace_pattern": "("},
        {"whitespace_pattern": " ", "whitespace": "compact"},
        {"whitespace": "pretty"},
        {"whitespace": -1},
        {"property_order": "sorted"},
        {"max_digits": 0},
    ],
)
def test_bad_options_are_named(options):
    assert next(iter(options)) in refusal({}, **options).message
