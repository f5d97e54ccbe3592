"""Each option of a schema is a variable and a request's field, and none is ever ignored."""

import json

import pytest

from maskwright.cache.compilation import compilation_of
from maskwright.request.constraint import RequestError, select_constraint
from maskwright.request.fields import find_constraints
from maskwright.request.options import SCHEMA_OPTIONS
from maskwright.request.settings import ServingSettings

SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}]


def unusual_value(option):
    if option.types == (bool,):
        return not option.when_writing if option is not SCHEMA_OPTIONS["for_writing"] else False
    return option.words[-1] if option.words else {int: 3, str: " ?", dict: {"a.json": {}}}[option.types[0]]


def options_of(grammar):
    recipe = compilation_of(grammar).recipe
    return recipe.front_end.with_defaults(recipe.options)


@pytest.mark.parametrize("name", SCHEMA_OPTIONS)
def test_each_option_reaches_the_grammar_by_each_way(host, compile_for, monkeypatch, name):
    value = unusual_value(SCHEMA_OPTIONS[name])
    text = value if isinstance(value, str) else json.dumps(value)
    monkeypatch.setenv(f"MASKWRIGHT_HOST_{name.upper()}", text)
    assert options_of(compile_for({"json": SCHEMA}))[name] != value
    for grammar in (
        compile_for({"json": SCHEMA}, settings=ServingSettings.from_environment(host)),
        compile_for({"json": SCHEMA}, {f"maskwright_{name}": text}),
        compile_for({"json": SCHEMA, name: value}),
        select_constraint(find_constraints({"tools": TOOLS, "structured_outputs": {name: value}})).compile(),
    ):
        assert options_of(grammar)[name] == value


def test_lark_s_longest_match_can_be_turned_off_by_each_way(host, compile_for, monkeypatch):
    source = {"grammar": 'start: NAME NAME\nNAME: /[a-z]+/\n%ignore " "'}
    assert not compile_for(source).matches("ab")
    monkeypatch.setenv("MASKWRIGHT_HOST_LONGEST_MATCH", "false")
    server = ServingSettings.from_environment(host)
    assert compile_for({"json": SCHEMA}, settings=server).matches("{}")
    assert compile_for(source, settings=server).matches("ab")
    assert compile_for(source, {"maskwright_longest_match": "false"}).matches("ab")
    assert compile_for({**source, "longest_match": False}).matches("ab")


def test_a_request_overrides_the_server_which_overrides_the_host(host, compile_for):
    def options(fields, arguments=()):
        settings = ServingSettings(host, options={"whitespace": 2, "max_items": 5})
        return options_of(
            compile_for({"json": SCHEMA, **fields}, arguments, settings, {"whitespace": "compact"})
        )

    assert options({})["whitespace"] == 2
    assert options({"whitespace_pattern": " ?"})["whitespace"] == "flexible"
    assert options({}, {"maskwright_max_items": "none"})["max_items"] is None


def test_the_servers_options_pass_a_regex_by(host, compile_for):
    grammar = compile_for({"regex": "a"}, settings=ServingSettings(host, options={"max_items": 1}))
    assert compilation_of(grammar).is_for_writing


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"structured_outputs": {"regex": "a", "max_items": 1}}, "max_items` has no JSON Schema"),
        ({"vllm_xargs": {"maskwright_lenient": 1}}, "maskwright_lenient` has no JSON Schema"),
        (
            {"structured_outputs": {"json": {}, "property_order": "mine"}},
            "must be required or declared or any",
        ),
        ({"structured_outputs": {"json": {}, "max_items": True}}, "must be none or a whole number"),
        ({"structured_outputs": {"json": {}, "documents": "{"}}, "must be an object"),
        (
            {"structured_outputs": {"json": {}, "whitespace": 2, "disable_any_whitespace": True}},
            "contradicts",
        ),
    ],
)
def test_an_option_that_cannot_apply_is_refused_by_name(body, message):
    with pytest.raises(RequestError, match=message):
        select_constraint(find_constraints(body))


def test_options_make_constraints_distinct_for_the_guard():
    bodies = [{"guided_json": SCHEMA, "vllm_xargs": {"maskwright_max_items": count}} for count in range(3)]
    assert len({find_constraints(body)[0].fingerprint() for body in bodies}) == 3


def test_a_variable_that_would_fail_every_request_stops_the_start(host, monkeypatch):
    monkeypatch.setenv("MASKWRIGHT_HOST_MAX_DIGITS", "0")
    with pytest.raises(ValueError, match="max_digits"):
        ServingSettings.from_environment(host)
