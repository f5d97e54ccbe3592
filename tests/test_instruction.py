from __future__ import annotations

import datetime
from typing import Literal

import pydantic
import pytest

import maskwright as mw
from maskwright.instruction import with_instruction


class Item(pydantic.BaseModel):
    name: str = pydantic.Field(description="As printed,\non one line")
    count: int = pydantic.Field(ge=1, le=99)


class Invoice(pydantic.BaseModel):
    day: datetime.date
    status: Literal["paid", "due"]
    items: list[Item]
    customer: str | None = None
    earlier: Invoice | None = None


def fields(constraint):
    return [line for line in mw.instruction_for(constraint).splitlines() if line.lstrip().startswith("- ")]


def test_a_class_is_listed_field_by_field():
    assert fields(Invoice) == [
        "- day (string, a date as YYYY-MM-DD)",
        '- status (one of "paid", "due")',
        "- items (array of object)",
        "  - name (string): As printed, on one line",
        "  - count (integer, at least 1, at most 99)",
        "- customer (string or null)",
        "- earlier (value of the same form as the whole answer or null)",
    ]
    assert "mentions them:\n- customer" in mw.instruction_for(Invoice)


def test_unions_tuples_maps_and_merged_schemas():
    cat, dog = ({"properties": {"kind": {"const": kind}}, "required": ["kind"]} for kind in ("cat", "dog"))
    schema = {
        "allOf": [{"properties": {"pet": {"oneOf": [cat, dog]}}}, {"required": ["pet"]}],
        "properties": {
            "point": {"prefixItems": [{"type": "number"}, {"type": "string", "pattern": "^[NS]$"}]},
            "prices": {"type": "object", "additionalProperties": {"type": "number"}},
            "tags": {"items": {"enum": ["new", "used"]}},
            "never": False,
        },
    }
    assert fields(schema) == [
        "- pet (object)",
        "  - either (object)",
        '    - kind (always "cat")',
        "  - or (object)",
        '    - kind (always "dog")',
        "- point (array)",
        "  - item 1 (number)",
        "  - item 2 (string, matching ^[NS]$)",
        "- prices (object)",
        "  - any key (number)",
        '- tags (array): For example ["new"] or ["used"]',
    ]


def test_each_grammar_speaks_of_its_own_descriptions_though_they_share_a_compile():
    for words in ("first", "second"):
        grammar = mw.Grammar.from_json_schema({"properties": {"a": {"description": words}}})
        assert fields(grammar) == fields(grammar.after_reasoning()) == [f"- a (any value): {words}"]


def test_other_kinds():
    tool = {"name": "add", "description": "Adds.", "parameters": {"properties": {"x": {"type": "integer"}}}}
    tools = mw.Grammar.from_tools([{"type": "function", "function": tool}])
    assert fields(tools) == ["- add: Adds.", "  - x (integer, optional)"]
    assert '"yes", "no"' in mw.instruction_for(["yes", "no"])
    assert "[0-9]{5}" in mw.instruction_for(mw.Grammar.from_regex("[0-9]{5}"))
    assert 'root ::= "a"' in mw.instruction_for(mw.Grammar.from_gbnf('root ::= "a"'))
    assert "integer, at most 5" in mw.instruction_for({"type": "integer", "maximum": 5})
    assert mw.instruction_for(mw.Grammar.text_until("END")) == ""


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {f"key{index}": {"description": "words " * 200} for index in range(3000)}},
        {"enum": [f"label {index}" for index in range(50_000)]},
        {
            "$ref": "#/$defs/0",
            "$defs": {
                str(level): {"properties": {side: {"$ref": f"#/$defs/{level + 1}"} for side in "abc"}}
                for level in range(60)
            },
        },
        {"$ref": "#"},
        {"properties": 5, "required": [[]], "type": [{}], "items": [3], "anyOf": 1, "format": 2},
    ],
)
def test_it_stays_short_whatever_the_schema(schema):
    assert 0 < len(mw.instruction_for(schema)) <= 8000


def test_it_goes_before_the_last_question_and_changes_nothing_of_the_caller_s():
    chat = [{"role": role, "content": role} for role in ("system", "user", "assistant", "user")]
    changed = with_instruction(chat, "Do so.")
    assert changed[:3] == chat[:3]
    assert changed[3]["content"] == with_instruction("user", "Do so.")
    assert changed[3]["content"].startswith("Do so.")
    assert chat[3]["content"] == "user"
    assert with_instruction(chat, "") == chat

    image = {"type": "image"}
    (message,) = with_instruction([{"role": "user", "content": [image]}], "Do so.")
    assert message["content"][0]["text"].startswith("Do so.")
    assert message["content"][1] == image
    assert with_instruction(chat[:1], "Do so.")[-1] == {"role": "user", "content": "Do so."}


def test_every_label_is_listed_or_none():
    labels = [f"label {number}" for number in range(200)]
    for constraint in (labels, {"enum": labels}, {"oneOf": [{"const": label} for label in labels]}):
        assert '"label 0", "label 1"' in mw.instruction_for(constraint)
        assert '"label 199"' in mw.instruction_for(constraint)
    many = [f"label {number}" for number in range(2000)]
    assert mw.instruction_for(many) == ""
    assert "label" not in mw.instruction_for({"enum": many})


def test_each_constant_of_a_union_keeps_its_own_description():
    cases = [
        {"const": "p1", "description": "Site is down."},
        {"const": "p2", "title": "Slow"},
        {"type": "null"},
    ]
    assert mw.instruction_for({"properties": {"level": {"oneOf": cases}}, "required": ["level"]}).endswith(
        '- level (one of "p1", "p2" or null)\n  - "p1": Site is down.\n  - "p2": Slow'
    )


def test_a_model_that_reasons_is_told_to_answer_after_its_thought():
    answer = mw.Grammar.from_json_schema({"type": "integer"})
    first, _, then = mw.instruction_for(answer.after_reasoning(end="</done>")).partition("</done>")
    assert "think" in first
    assert then.endswith(mw.instruction_for(answer))
