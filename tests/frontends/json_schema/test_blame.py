import pytest

from maskwright.errors import GrammarError
from maskwright.frontends import json_schema
from maskwright.limits import Work
from tests.frontends.json_schema.support import refusal


@pytest.mark.parametrize(
    ("schema", "keyword"),
    [
        ({"type": "integer", "minimum": 1.2, "maximum": 1.8}, "minimum"),
        ({"type": "string", "format": "uuid", "maxLength": 8}, "maxLength"),
        ({"type": "string", "pattern": "a^"}, "pattern"),
        ({"type": "string", "enum": [1]}, "enum"),
        ({"type": "object", "required": ["a"], "additionalProperties": False}, "required"),
        ({"type": "array", "items": {"type": "boolean"}, "minItems": 3, "uniqueItems": True}, "uniqueItems"),
        ({"oneOf": [{"type": "null"}, {"const": None}]}, "oneOf"),
        ({"type": "object", "propertyNames": {"const": "a"}, "minProperties": 2}, "minProperties"),
    ],
)
def test_an_empty_schema_names_the_place_and_keyword(schema, keyword):
    outer = {"type": "object", "properties": {"fine": {"minimum": 1}, "x": schema}, "required": ["fine", "x"]}
    with pytest.raises(GrammarError) as caught:
        json_schema.parse(outer, Work())
    for error in (caught.value, refusal(outer)):
        assert error.pointer == "/properties/x"
        assert error.keyword == keyword


def test_endless_recursion():
    error = refusal({"type": "object", "properties": {"next": {"$ref": "#"}}, "required": ["next"]})
    assert (error.pointer, error.keyword) == ("", "required")
    assert "recursion" in error.message


def test_false():
    assert refusal(False).pointer == ""
