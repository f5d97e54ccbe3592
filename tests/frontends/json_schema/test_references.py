import pytest

from tests.frontends.json_schema.support import DRAFT_4, DRAFT_2019, check, refusal

INTEGER = {"type": "integer"}


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "#/$defs/a~1b~0%25%22", "$defs": {'a/b~%"': INTEGER}},
        {"$ref": "#/x/1", "x": [{}, INTEGER]},
        {"$ref": "#n", "$defs": {"a": {"$anchor": "n", **INTEGER}}},
        {"$schema": DRAFT_4, "allOf": [{"$ref": "#n"}], "definitions": {"a": {"id": "#n", **INTEGER}}},
        {"$id": "app://x/a/b", "$ref": "../c", "$defs": {"a": {"$id": "/c", **INTEGER}}},
        {"$id": "urn:x:y", "$ref": "urn:x:y#/$defs/a", "$defs": {"a": INTEGER}},
        {
            "$ref": "#/$defs/a",
            "$defs": {"n": False, "a": {"$id": "a", "$ref": "#/$defs/n", "$defs": {"n": INTEGER}}},
        },
    ],
)
def test_ways_to_point(schema):
    check(schema, ["1"], ['"a"'])


def test_documents_from_the_caller():
    documents = {
        "https://example.com/a.json": '{"items": {"$ref": "n"}}',
        "other": {"$id": "https://example.com/n", **INTEGER},
    }
    check({"$ref": "https://example.com/a.json"}, ["[1]"], ['["a"]'], documents=documents)


def test_a_file_is_never_read(tmp_path):
    path = tmp_path / "schema.json"
    path.write_text("{}")
    error = refusal({"items": {"$ref": path.as_uri()}})
    assert (error.pointer, error.keyword) == ("/items", "$ref")
    assert "`documents`" in error.message


def test_unreached_definitions_are_not_read():
    check({**INTEGER, "$defs": {"bad": {"$ref": "#/nowhere"}}}, ["1"], ["null"])


@pytest.mark.parametrize(
    ("draft", "anchor", "reference"),
    [
        ({}, {"$dynamicAnchor": "n"}, {"$dynamicRef": "#n"}),
        ({"$schema": DRAFT_2019}, {"$recursiveAnchor": True}, {"$recursiveRef": "#"}),
    ],
)
def test_the_outermost_dynamic_anchor_wins(draft, anchor, reference):
    tree = {"$id": "tree", **anchor, "type": "array", "items": reference}
    schema = {
        **draft,
        "$id": "https://example.com/",
        **anchor,
        "$ref": "tree",
        "maxItems": 1,
        "$defs": {"tree": tree},
    }
    check(schema, ["[[[]]]"], ["[[[], []]]"])


@pytest.mark.parametrize(
    "schema", [{"$ref": "#"}, {"not": {"$ref": "#"}}, {"anyOf": [INTEGER, {"$ref": "#"}]}]
)
def test_a_cycle_that_reads_nothing_is_refused(schema):
    assert "refers to itself" in refusal(schema).message


@pytest.mark.parametrize(
    ("link", "text"),
    [
        (lambda to: to, "1"),
        (lambda to: {"allOf": [to], "minimum": 0}, "1"),
        (lambda to: {"anyOf": [to, {"type": "null"}]}, "1"),
        (lambda to: {"type": "object", "properties": {"a": to}}, '{"a": ' * 2000 + "1" + "}" * 2000),
    ],
    ids=["bare", "allOf", "anyOf", "properties"],
)
def test_long_chains(link, text):
    definitions = {str(n): link({"$ref": f"#/$defs/{n + 1}"}) for n in range(2000)} | {"2000": INTEGER}
    check({"$ref": "#/$defs/0", "$defs": definitions}, [text], [text.replace("1", '"a"')])
