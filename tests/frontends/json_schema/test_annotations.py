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


@pytest.mark.parametrize(
    ("pointer", "holder"),
    [
        ("#/enum/0", lambda inner: {"enum": [inner]}),
        ("#/items/0", lambda inner: {"items": {"0": inner}}),
        ("#/$defs/0", lambda inner: {"$defs": [inner]}),
        ("#/$defs/a/x", lambda inner: {"$defs": {"a": {"x": inner}}}),
        ("#/$defs/a%2Fx", lambda inner: {"$defs": {"a": {"x": inner}}}),
    ],
)
def test_a_reference_counts_wherever_another_can_lead_to_it(pointer, holder):
    schema = {"$ref": pointer, **holder({"$ref": "#/default"})}
    assert not same({**schema, "default": True}, {**schema, "default": False})
