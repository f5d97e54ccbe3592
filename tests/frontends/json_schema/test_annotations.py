import pytest

from maskwright.frontends.json_schema import without_annotations


def same(first, second):
    return ascii(without_annotations(first)) == ascii(without_annotations(second))


def test_annotations_and_keyword_order_do_not_count():
    assert same(
        {
            "title": "T",
            "type": "array",
            "items": {"default": [1], "anyOf": [{"description": "d"}]},
            "$defs": {"b": {}, "a": {}},
        },
        {"$defs": {"a": {}, "b": {"examples": []}}, "items": {"anyOf": [{}]}, "type": "array"},
    )


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"properties": {"description": {}}}, {"properties": {}}),
        ({"properties": {"a": {}, "b": {}}}, {"properties": {"b": {}, "a": {}}}),
        ({"const": {"title": "a"}}, {"const": {"title": "b"}}),
        ({"dependencies": {"title": ["a"]}}, {"dependencies": {}}),
        ({"requird": ["a"]}, {}),
        ({"$ref": "#/default", "default": True}, {"$ref": "#/default", "default": False}),
        (
            {"$ref": "#/x", "x": {"$ref": "#/ex%61mples/0"}, "examples": [True]},
            {"$ref": "#/x", "x": {"$ref": "#/ex%61mples/0"}, "examples": [False]},
        ),
        (
            {"$ref": "#/$defs", "$defs": {"const": {"title": "a"}}},
            {"$ref": "#/$defs", "$defs": {"const": {"title": "b"}}},
        ),
    ],
)
def test_what_could_change_the_grammar_is_kept(first, second):
    assert not same(first, second)
