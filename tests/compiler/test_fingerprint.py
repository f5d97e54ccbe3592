import json
import os
import subprocess
import sys

import pytest

from maskwright import Grammar, GrammarError, cache
from maskwright.compiler.fingerprint import fingerprint
from maskwright.frontends.kinds import kind_named

PERSON = {"type": "object", "properties": {"a": {"type": "string"}, "b": {"minimum": 0.5}}, "required": ["a"]}


def tool(description, **parameters):
    function = {"name": "find", "description": description, "parameters": PERSON | parameters}
    return {"type": "function", "function": function}


def tag(schema):
    return {"type": "structural_tag", "format": {"type": "json_schema", "json_schema": schema}}


@pytest.mark.parametrize(
    ("kind", "one", "other"),
    [
        ("json_schema", PERSON, json.dumps(PERSON, indent=4)),
        ("json_schema", PERSON, json.dumps(PERSON).encode()),
        ("json_schema", PERSON, dict(reversed(PERSON.items()))),
        (
            "json_schema",
            PERSON,
            PERSON | {"title": "A", "description": "B", "$comment": "C", "examples": [1]},
        ),
        ("json_schema", {"items": {"type": "null"}}, {"items": {"type": "null", "description": "B"}}),
        ("choice", ["a", "b"], ("a", "b")),
        ("gbnf", 'root ::= "a" [b]', '# A comment\r\nroot::="a"\t[b]\r\n'),
        ("lark", 'start: "a" /b/', '// A comment\nstart :  "a"  /b/\n'),
        ("tools", [tool("at noon")], json.dumps([tool("at one", title="Find")])),
        ("structural_tag", tag(PERSON), json.dumps(tag(PERSON | {"title": "A"}))),
    ],
)
def test_formatting_and_annotations_make_no_difference(kind, one, other):
    make = getattr(Grammar, f"from_{kind}")
    assert fingerprint(kind, one) == fingerprint(kind, other) == make(one).fingerprint
    assert make(one)._compilation.program is make(other)._compilation.program


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"properties": {"a": {}, "b": {}}}, {"properties": {"b": {}, "a": {}}}),
        ({"properties": {"description": {"type": "null"}}}, {"properties": {}}),
        ({"properties": {"title": {"type": "null"}}}, {"properties": {"title": {"type": "string"}}}),
        ({"const": {"description": "a"}}, {"const": {"description": "b"}}),
        ({"enum": [{"title": "a"}]}, {"enum": [{"title": "b"}]}),
        ({"const": 1}, {"const": True}),
        ({"const": 1}, {"const": "1"}),
        ({"const": "é"}, {"const": "\\xe9"}),
        ('{"maximum": 0.1}', '{"maximum": 0.10000000000000000001}'),
        (
            {"$ref": "#/examples/0", "examples": [{"type": "null"}]},
            {"$ref": "#/examples/0", "examples": [{"type": "string"}]},
        ),
        ({"dependentRequired": {"description": ["a"]}}, {"dependentRequired": {}}),
    ],
)
def test_meaning_makes_a_difference(one, other):
    assert fingerprint("json_schema", one) != fingerprint("json_schema", other)
    assert fingerprint("structural_tag", tag(one)) != fingerprint("structural_tag", tag(other))


def test_kinds_and_options_count_but_defaults_do_not():
    assert len({fingerprint(kind, "true") for kind in ("regex", "json_schema", "gbnf", "lark")}) == 4
    assert fingerprint("choice", ["a', 'b"]) != fingerprint("choice", ["a", "b"])
    assert fingerprint("gbnf", 'root ::= "a #b"') != fingerprint("gbnf", 'root ::= "a  #c"')
    plain = fingerprint("json_schema", PERSON)
    assert plain == fingerprint("json_schema", PERSON, {"whitespace": "flexible", "max_items": None})
    assert plain != fingerprint("json_schema", PERSON, {"whitespace": "compact"})
    documents = [{"documents": {"urn:a": {"type": name}}} for name in ("null", "string")]
    assert len({fingerprint("json_schema", {"$ref": "urn:a"}, each) for each in documents}) == 2


def test_it_compiles_nothing():
    before = cache.cache_stats()["grammars"]
    assert len(fingerprint("regex", "(unclosed")) == 64
    assert cache.cache_stats()["grammars"] == before
    with pytest.raises(GrammarError, match="line 1"):
        fingerprint("json_schema", "{")


def test_another_process_agrees():
    code = f"from maskwright.compiler.fingerprint import *; print(fingerprint('tools', [{tool('é')!r}]))"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    theirs = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert theirs.strip() == fingerprint("tools", [tool("é")])


@pytest.mark.parametrize("number", ["5", "5e0", "5.0", "5e1", "0.10", "-0e0"])
def test_saving_keeps_it(number):
    grammar = Grammar.from_json_schema(f'{{"maximum": {number}}}')
    assert Grammar.from_bytes(grammar.to_bytes()).fingerprint == grammar.fingerprint


@pytest.mark.parametrize(
    ("kind", "source"),
    [("json_schema", {}), ("regex", "a"), ("gbnf", 'root ::= "a"'), ("lark", 'start: "a"'), ("tools", [])],
)
def test_a_default_that_is_passed_explicitly_changes_nothing(kind, source):
    defaults = kind_named(kind).with_defaults({})
    assert defaults
    assert fingerprint(kind, source, defaults) == fingerprint(kind, source)
