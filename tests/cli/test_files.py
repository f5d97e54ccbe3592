"""Constraints as people save them."""

import json
from decimal import Decimal

import pytest

from maskwright import Grammar, GrammarError, Limits
from maskwright.cli import yaml_data

SCHEMA = {"type": "object", "properties": {"é": {"type": "integer"}}, "required": ["é"]}
SOURCES = {
    "--json-schema": json.dumps(SCHEMA, indent="\t", ensure_ascii=False),
    "--gbnf": '# One object.\nroot ::= "{\\"é\\":"\t[0-9] (\n\t"}"\n)',
    "--lark": '// One object.\nstart: "{\\"é\\":"\t/[0-9]/ end\nend: "}"\n\t| "} "',
}
YAML = "type: object\nproperties:\n  é: {type: integer}\nrequired: [é]"


def enforces_the_schema(check, *arguments, files):
    statuses = [check(*arguments, files=files, text=text)[0] for text in ('{"é":1}', '{"é":"1"}')]
    return statuses == [0, 1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("flag", "source"), [*SOURCES.items(), ("--json-schema", YAML)])
def test_encodings_and_line_ends_change_nothing(check, flag, source, newline, encoding):
    saved = (source + "\n").replace("\n", newline).encode(encoding)
    assert enforces_the_schema(check, flag, "file", files={"file": saved})


@pytest.mark.parametrize(
    "wrapper",
    [
        {"name": "n", "strict": True, "schema": SCHEMA},
        {"type": "json_schema", "json_schema": {"name": "n", "schema": SCHEMA}},
        {"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": SCHEMA}}},
        {"text": {"format": {"type": "json_schema", "name": "n", "schema": SCHEMA}}},
        {"name": "n", "description": "d", "parameters": SCHEMA},
        {"type": "function", "name": "n", "parameters": SCHEMA},
        [{"type": "function", "function": {"name": "n", "parameters": SCHEMA}}],
        {"name": "n", "input_schema": SCHEMA, "cache_control": {"type": "ephemeral"}},
        {"name": "n", "inputSchema": SCHEMA, "outputSchema": {"type": "string"}},
        {**SCHEMA, "name": "n", "schema": {"type": "string"}},
    ],
)
@pytest.mark.filterwarnings("ignore:this wraps a schema")
def test_wrappers_are_opened_as_in_python(check, wrapper):
    assert enforces_the_schema(check, "--json-schema", "s.json", files={"s.json": json.dumps(wrapper)})
    grammar = Grammar.from_json_schema({"tools": wrapper} if isinstance(wrapper, list) else wrapper)
    assert (grammar.matches('{"é":1}'), grammar.matches('{"é":"1"}')) == (True, False)


@pytest.mark.parametrize(
    ("wrapper", "message"),
    [
        ({"name": "n", "shema": SCHEMA}, "has no `schema` or `parameters`"),
        ({"type": "function", "function": {"name": "n"}}, "at #/function: this looks like a wrapper"),
        ({"name": "n", "schema": "{}"}, "at #/schema: expected a schema"),
        ({"schema": {}, "parameters": {}}, "keep one of them"),
    ],
)
def test_a_wrapper_without_one_schema_is_refused_as_in_python(check, wrapper, message):
    status, output = check("--json-schema", "s.json", files={"s.json": json.dumps(wrapper)})
    assert status == 2
    assert message in output
    with pytest.raises(GrammarError, match=message):
        Grammar.from_json_schema(wrapper)


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("s.json", '[{"name": "a", "parameters": {}}, {"name": "b", "parameters": {}}]', "use --tools"),
        ("s.json", '{"type": "string" // text\n}', "comment"),
        ("s.json", '{"type": "string",}', "trailing comma"),
        ("s.json", '{"type": "string", "type": "null"}', "duplicate"),
        ("s.json", " \n", "the file is empty"),
        ("s.json", "```json\n{}\n```", "Markdown code block"),
        ("s.yaml", "type:\xa0object\nrequired: []", "line 1, column 5: this is not valid YAML: a no-break"),
        ("s.yaml", "items: {type:\xa0string}", "line 1, column 13: this is not valid YAML: a no-break"),
        ("s.txt", "some notes", "expected a schema"),
        ("s.yaml", "type: string\ntype: null", "line 2, column 1: this is not valid YAML: duplicate key"),
        (
            "s.yaml",
            "<<: {title: a}\ntype: string\ntype: null",
            "line 3, column 1: this is not valid YAML: dup",
        ),
        ("s.yaml", "items:\n\ttype: string", "line 2, column 1: this is not valid YAML: a tab"),
        ("s.yaml", "type: string\n---\ntype: string", "single document"),
    ],
)
def test_an_unclear_file_gets_a_message_that_names_the_cause(check, name, source, message):
    status, output = check("--json-schema", name, files={name: source})
    assert status == 2
    assert message in output


@pytest.mark.parametrize(
    ("source", "warning"),
    [
        ('{"type": "object", "requird": ["a"]}', "required"),
        ('{"components": {"schemas": {}}}', "any JSON is allowed"),
    ],
)
def test_a_likely_mistake_gets_a_warning(check, source, warning):
    status, output = check("--json-schema", "s.json", files={"s.json": source})
    assert status == 0
    assert "warning: " in output
    assert warning in output


def test_yaml_values_mean_what_they_do_in_json():
    source = "base: &b {on: NO, 1: 2024-01-02}\nmore: {<<: *b, 1: [0.1, 1e3, 010, 0x10, '1', ~, True, 1:30]}"
    assert yaml_data.parse(source, Limits()) == {
        "base": {"on": "NO", "1": "2024-01-02"},
        "more": {"on": "NO", "1": [Decimal("0.1"), 1000, 10, 16, "1", None, True, "1:30"]},
    }
    assert yaml_data.parse("[2024_01, 0b1, =, <<, yes]", Limits()) == ["2024_01", "0b1", "=", "<<", "yes"]


def test_merges_of_merges_do_not_grow():
    source = "- &a0 {k: 1}\n" + "".join(f"- &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))
    assert yaml_data.parse(source, Limits()) == [{"k": 1}] * 61


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("a: &a [*a]", "max_nesting"),
        ("- " * 50_000, "max_nesting"),
        ("- &a0 []\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)), "max_compile_work"),
        ("9" * 5000, "5000 digits"),
        (".inf", "JSON has no Infinity"),
        ("!!python/object:os.system {}", "constructor for the tag"),
        ("a: !!binary YQ==", "at #/a: bytes is not JSON"),
        ("? [a]\n: b", "expected a scalar"),
        ("a: \0", "not valid YAML"),
    ],
    ids=lambda value: value[:20],
)
def test_odd_yaml_is_a_grammar_error(source, message):
    with pytest.raises(GrammarError, match=message):
        yaml_data.parse(source, Limits(max_compile_work=50_000))
