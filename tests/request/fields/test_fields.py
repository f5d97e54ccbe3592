import json

import pydantic
import pytest

from maskwright import GrammarError, LimitError, Limits
from maskwright.request.constraint import RequestError, select_constraint
from maskwright.request.fields import find_constraints, upgrade_guided_fields

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
FUNCTION = {"name": "f", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": FUNCTION}, {"type": "function", "function": {"name": "g"}}]
NAMED = {"type": "function", "function": {"name": "f"}}
CALL = '<tool_call>\n{"name": "f", "arguments": {"n": 1}}\n</tool_call>'
TAG = {
    "type": "structural_tag",
    "structures": [{"begin": "<f>", "schema": SCHEMA, "end": "</f>"}],
    "triggers": ["<f"],
}


def response_format(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}}


def fingerprint(body):
    [constraint] = find_constraints(body)
    return constraint.fingerprint()


@pytest.mark.parametrize(
    ("body", "field", "valid", "invalid"),
    [
        (response_format(SCHEMA), "response_format.json_schema.schema", '{"n": 1}', "{}"),
        ({"response_format": {"type": "json_object"}}, "response_format", '{"a": []}', "[]"),
        ({"response_format": TAG}, "response_format", 'a <f>{"n": 1}</f>', "a <f>{}</f>"),
        (
            {"text": {"format": {"type": "json_schema", "schema": SCHEMA}}},
            "text.format.schema",
            '{"n": 1}',
            "{}",
        ),
        ({"structured_outputs": {"json": json.dumps(SCHEMA)}}, "structured_outputs.json", '{"n": 1}', "{}"),
        ({"structured_outputs": {"regex": "a+", "json": None}}, "structured_outputs.regex", "aa", "b"),
        ({"structured_outputs": {"choice": ["a", "b"]}}, "structured_outputs.choice", "b", "ab"),
        ({"structured_outputs": {"grammar": 'start: "a"+'}}, "structured_outputs.grammar", "aa", "b"),
        (
            {"structured_outputs": {"structural_tag": json.dumps(TAG)}},
            "structured_outputs.structural_tag",
            "a",
            "<f>",
        ),
        ({"guided_json": SCHEMA}, "guided_json", '{"n": 1}', "{}"),
        ({"guided_regex": ""}, "guided_regex", "", "b"),
        ({"guided_choice": ["a"]}, "guided_choice", "a", "b"),
        ({"guided_grammar": 'root ::= "a"+'}, "guided_grammar", "aa", "b"),
        ({"tools": TOOLS}, "tools", "Hello", "<tool_call>x"),
        ({"tools": TOOLS, "tool_choice": NAMED}, "tools", CALL, "Hello"),
        (
            {"tools": TOOLS, "tool_choice": "required", "parallel_tool_calls": False},
            "tools",
            CALL,
            CALL + CALL,
        ),
    ],
)
def test_each_field_compiles_to_its_language(body, field, valid, invalid):
    constraint = select_constraint(find_constraints(body))
    grammar = constraint.compile()
    assert (constraint.field, grammar.matches(valid), grammar.matches(invalid)) == (field, True, False)


@pytest.mark.parametrize(
    ("structured", "valid", "invalid"),
    [
        ({"json": SCHEMA, "disable_any_whitespace": True}, '{"n":1}', '{"n":  1}'),
        ({"json": SCHEMA, "disable_additional_properties": True}, '{"n": 1}', '{"n": 1, "m": 2}'),
        ({"json": SCHEMA, "whitespace_pattern": " ?"}, '{"n": 1}', '{"n":  1}'),
        ({"json_object": True, "disable_additional_properties": True}, '{"m": 2}', "[]"),
        ({"regex": "a b", "disable_any_whitespace": True}, "a b", "ab"),
    ],
)
def test_vllm_s_options_apply(structured, valid, invalid):
    grammar = find_constraints({"structured_outputs": structured})[0].compile()
    assert (grammar.matches(valid), grammar.matches(invalid)) == (True, False)


def test_compiling_obeys_the_limits():
    with pytest.raises(LimitError):
        find_constraints({"guided_regex": "a" * 100})[0].compile(limits=Limits(max_source_size=10))


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"response_format": {"type": "text"}, "structured_outputs": None, "guided_json": None},
        {"text": "a completion's own field"},
        {"tools": []},
        {"tools": None, "tool_choice": "auto"},
        {"tools": TOOLS, "tool_choice": "none"},
        {"messages": [{"role": "user", "content": "hi", "guided_regex": "a"}]},
    ],
)
def test_a_plain_request_has_no_constraint(body):
    assert find_constraints(body) == []
    assert upgrade_guided_fields(body) is None


def test_one_schema_has_one_fingerprint_in_every_field_and_it_is_the_grammar_s():
    annotated = {**SCHEMA, "description": "A number."}
    bodies = [
        response_format(annotated),
        {"guided_json": json.dumps(SCHEMA, indent=2)},
        {"text": {"format": {"type": "json_schema", "name": "other", "schema": SCHEMA}}},
        {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
        {"sampling_params": {"structured_outputs": {"json": SCHEMA}}},
    ]
    assert set(map(fingerprint, bodies)) == {find_constraints(bodies[0])[0].compile().fingerprint}


def test_tools_have_one_fingerprint_in_every_dialect():
    bodies = [
        {"tools": TOOLS, "tool_choice": NAMED},
        {"tools": [{"type": "function", **FUNCTION}], "tool_choice": {"type": "function", "name": "f"}},
        {"tools": [{"name": "f", "input_schema": SCHEMA}], "tool_choice": {"type": "tool", "name": "f"}},
    ]
    assert len(set(map(fingerprint, bodies))) == 1


def test_whatever_may_compile_differently_has_another_fingerprint():
    bodies = [
        *(
            {"guided_json": {"properties": dict.fromkeys(names, True)}}
            for names in ("ab", "ba", ["description"], "")
        ),
        *({"guided_json": text} for text in ("not JSON", "nor this")),
        *({"response_format": {"type": "json_object", "json_schema": {"const": n}}} for n in (1, 2)),
        *(
            {"structured_outputs": {"json": SCHEMA, "whitespace_pattern": pattern}}
            for pattern in (" ?", " *")
        ),
        *({"structured_outputs": {"json": {"const": n}, "disable_any_whitespace": "yes"}} for n in (1, 2)),
        *(
            {"tools": TOOLS, "tool_choice": choice}
            for choice in ("auto", "required", NAMED, {"type": "custom"})
        ),
        {"tools": TOOLS[:1]},
        {"guided_regex": "a"},
        {"guided_choice": ["a"]},
    ]
    assert len(set(map(fingerprint, bodies))) == len(bodies)


def test_what_the_openai_client_makes_of_a_pydantic_class_compiles():
    import openai

    class Answer(pydantic.BaseModel):
        n: int

    body = {"tools": [openai.pydantic_function_tool(Answer, name="f")], "tool_choice": "required"}
    grammar = select_constraint(find_constraints(json.loads(json.dumps(body)))).compile()
    assert (grammar.matches(CALL), grammar.matches(CALL.replace("1", '"1"'))) == (True, False)


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"response_format": "json"}, "response_format"),
        ({"response_format": {"type": "xml"}}, "response_format"),
        ({"response_format": {"type": "json_object", "schema": SCHEMA}}, "response_format"),
        (
            {"response_format": {"type": "json_schema", "json_schema": SCHEMA}},
            "response_format.json_schema.schema",
        ),
        ({"structured_outputs": []}, "structured_outputs"),
        ({"structured_outputs": {}}, "structured_outputs"),
        ({"structured_outputs": {"regex": "a", "\x1bregexp": "b"}}, "structured_outputs"),
        (
            {"structured_outputs": {"regex": "a", "whitespace_pattern": 1}},
            "structured_outputs.whitespace_pattern",
        ),
        ({"guided_choice": ["a", 1]}, "guided_choice"),
        ({"guided_json": SCHEMA, "guided_whitespace_pattern": 1}, "guided_whitespace_pattern"),
        ({"tools": {"name": "f"}}, "tools"),
        ({"tool_choice": "required"}, "tools"),
        ({"tools": TOOLS, "tool_choice": "always"}, "tool_choice"),
    ],
)
def test_a_malformed_field_is_found_and_then_named(body, field):
    constraints = find_constraints(body)
    with pytest.raises(RequestError) as caught:
        select_constraint(constraints)
    assert caught.value.field == field
    assert str(caught.value).startswith(f"`{field}` ")
    assert str(caught.value).isprintable()
    with pytest.raises(GrammarError):
        constraints[-1].compile()


@pytest.mark.parametrize(
    "other",
    [
        {"guided_choice": ["a"]},
        {"structured_outputs": {"regex": "b"}},
        {"response_format": {"type": "json_object"}},
        {"text": {"format": {"type": "json_object"}}},
        {"tools": TOOLS, "tool_choice": "required"},
        {"tools": TOOLS, "tool_choice": NAMED},
    ],
)
def test_a_conflict_names_both_fields(other):
    with pytest.raises(RequestError, match="both constrain the output") as caught:
        upgrade_guided_fields({"guided_regex": "a", **other})
    assert "guided_regex" in str(caught.value)
    assert list(other)[-1] in str(caught.value)


@pytest.mark.parametrize(
    ("body", "upgraded"),
    [
        (
            {"guided_choice": ["a"], "guided_json": None, "guided_decoding_backend": "outlines", "n": 2},
            {"structured_outputs": {"choice": ["a"]}, "n": 2},
        ),
        (
            {"guided_json": {}, "guided_whitespace_pattern": " ?"},
            {"structured_outputs": {"json": {}, "whitespace_pattern": " ?"}},
        ),
        (
            {
                "guided_json": SCHEMA,
                "structured_outputs": {"disable_any_whitespace": True, "json_object": False},
            },
            {"structured_outputs": {"disable_any_whitespace": True, "json": SCHEMA}},
        ),
        ({"guided_regex": "a", "tools": TOOLS}, {"structured_outputs": {"regex": "a"}, "tools": TOOLS}),
        (
            {"guided_regex": "a", "text": {"format": {"type": "text"}, "verbosity": "low"}},
            {"structured_outputs": {"regex": "a"}, "text": {"verbosity": "low"}},
        ),
        ({"guided_json": SCHEMA, **response_format(SCHEMA)}, response_format(SCHEMA)),
    ],
)
def test_guided_fields_become_structured_outputs(body, upgraded):
    before = json.dumps(body)
    assert upgrade_guided_fields(body) == upgraded
    assert json.dumps(body) == before
