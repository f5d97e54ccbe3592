import pytest

from maskwright.frontends.json_positions import pointer_at, span_of, start_of_entry


@pytest.mark.parametrize(
    ("marked", "instead", "pointer"),
    [
        ('{"items": [^], "total": 5}', "{", "/items"),
        ('{"items": [^], "total": 5}', "\n", "/items"),
        ('{"items":^[], "total": 5}', " [", "/items"),
        ('{"a": "b",^"items":[]}', "\n", "/items"),
        ('{"items": [{"name": "a^"}]}', "b", "/items/0/name"),
        ('{"items": [{"name": "a"}^]}', ",", "/items"),
        ('{"items": [1,^2]}', " ", "/items"),
        ('{"total": 1^}', "2", "/total"),
        ('{"total": 1^}', ",", ""),
        ('{"a": 1^,"b":{"c":0}}', ".", "/a"),
        ('{"a": 1^,"b":{"c":0}}', " ", "/b"),
        ('{"a/~é": "^"}', "x", "/a~1~0é"),
        ('{x} [1] <call>{"arguments": {"n": 1^}}</call>', "0", "/arguments/n"),
        ('{"a": 1} so^', "me", None),
        ("^{}", " ", None),
    ],
)
def test_the_pointer_names_the_first_value_at_stake(marked, instead, pointer):
    assert pointer_at(marked.replace("^", ""), marked.index("^"), instead) == pointer


TEXT = ' {"a/b": [1, {"c": "]"}], "d": 2}'


@pytest.mark.parametrize(
    ("path", "value"),
    [((), TEXT.strip()), (("a/b", 1, "c"), '"]"'), (("a/b", "list[int]", 0), "1"), (("d",), "2")],
)
def test_a_path_leads_to_its_value(path, value):
    assert TEXT[slice(*span_of(TEXT, path))] == value


@pytest.mark.parametrize(
    ("pointer", "start"), [("", '{"a'), ("/a~1b/1", '{"c'), ("/a~1b/1/c", '"c"'), ("/d/nothing", '"d"')]
)
def test_a_pointer_leads_to_its_key_or_item(pointer, start):
    assert start_of_entry(TEXT, pointer) == TEXT.index(start)
