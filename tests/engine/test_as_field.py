import json
import random
import re
from typing import Annotated

import pydantic
import pytest

import maskwright as mw

SUM = mw.Grammar.from_gbnf(r'root ::= [0-9] | "(" root "+" root ")" | "\"" root "\n"')
CALL = mw.Grammar.from_lark('start: NAME "(" [start] ")"\nNAME: /[a-z]+/\n%ignore " "')
CODE = mw.Grammar.from_choice(["A", "B"]) + "-" + mw.Grammar.from_regex("[0-9]").repeat(1, 2)
CASES = {
    "regex": (mw.Grammar.from_regex(r'[a-c]+"?'), ["ab", 'c"'], ["", "abd", "ab\n"]),
    "search": (mw.Grammar.from_regex("b", search=True), ["abc"], ["ac"]),
    "choice": (mw.Grammar.from_choice(["x", "y\\"]), ["x", "y\\"], ["y"]),
    "substring": (mw.Grammar.from_substring("we sail at one"), ["sail at"], ["sail one"]),
    "composed": (CODE, ["A-1", "B-12"], ["A-", "A-123"]),
    "gbnf": (SUM, ["((1+2)+3)", '("1\n+2)'], ["((1+2)+3", '"1']),
    "lark": (CALL, ["f(g( h()))"], ["f(g()", "f"]),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("spell", [lambda grammar: grammar, lambda grammar: Annotated[str | None, grammar]])
def test_the_masks_and_pydantic_hold_a_field_to_its_grammar(case, spell):
    field, good, bad = CASES[case]
    model = pydantic.create_model("Model", texts=(list[spell(field)], ...))
    grammar = mw.Grammar.from_json_schema(model)
    exported = mw.Grammar.from_json_schema(json.dumps(model.model_json_schema()))
    for each in (grammar, exported, mw.Grammar.from_bytes(grammar.to_bytes())):
        assert each.matches(json.dumps({"texts": good}))
        assert not any(each.matches(json.dumps({"texts": [text]})) for text in bad)
    assert model(texts=good).texts == good
    for text in bad:
        with pytest.raises(pydantic.ValidationError, match="does not match"):
            model(texts=[text])


@pytest.mark.parametrize("case", CASES)
def test_random_outputs_pass_the_class(case, byte_vocab):
    model = pydantic.create_model("Model", text=(Annotated[str, CASES[case][0]], ...))
    grammar, rng = mw.Grammar.from_json_schema(model, whitespace="compact"), random.Random(0)
    for _ in range(5):
        matcher, tokens = mw.Matcher(grammar, byte_vocab, max_tokens=30), []
        while not matcher.is_finished:
            tokens.append(next(token for token in rng.sample(range(257), 257) if matcher.accept(token)))
        model.model_validate_json(byte_vocab.decode(tokens))


def test_a_length_holds_beside_a_regular_grammar_and_is_refused_beside_a_recursive_one():
    def compiled(field):
        return mw.Grammar.from_json_schema(
            pydantic.TypeAdapter(Annotated[str, field, pydantic.Field(max_length=3)])
        )

    assert [compiled(CODE).matches(text) for text in ('"A-1"', '"A-12"')] == [True, False]
    with pytest.raises(mw.GrammarError, match="only constraint"):
        compiled(SUM)


@pytest.mark.parametrize(
    ("hint", "message"),
    [
        (Annotated[int, CODE], "is for a text"),
        (Annotated[list[str], re.compile("a")], "is for a text"),
        (Annotated[str, mw.Grammar.from_json_schema({})], "give it a class"),
        (Annotated[str, CODE + mw.Grammar.token(1)], "of these kinds"),
    ],
)
def test_what_a_field_cannot_hold_is_an_error(hint, message):
    with pytest.raises(mw.GrammarError, match=message):
        mw.Grammar.from_json_schema(pydantic.TypeAdapter(hint))


@pytest.mark.parametrize(
    "recipe",
    ["", "1", '["regex", 1, {}]', '["regex", "a", {"b": 1}]', '["repeat", [], {}]', '["gbnf", "", 1]'],
)
def test_a_damaged_format_is_an_error(recipe):
    with pytest.raises(mw.GrammarError):
        mw.Grammar.from_json_schema({"type": "string", "format": f"x-maskwright-grammar:{recipe}"})


def test_the_instruction_and_an_explanation_tell_of_the_grammar(byte_vocab):
    model = pydantic.create_model("Model", a=(CASES["regex"][0], ...), b=(SUM, ...))
    assert '- a (string, matching [a-c]+"?)' in mw.instruction_for(model)
    assert "in the grammar root ::= [0-9]" in mw.instruction_for(model)
    violation = mw.Matcher(mw.Grammar.from_json_schema(model), byte_vocab).explain('{"a": "a", "b": "(1-')
    assert "does not match `format`" in violation.message
