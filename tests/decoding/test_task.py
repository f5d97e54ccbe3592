"""The defaults for writing, the options of a schema, the instruction and cut answers, through `generate`."""

import json
import warnings

import numpy as np
import pytest

import maskwright as mw
from benchmarks.scripted import PROMPT, wishful_model

PAIR = {
    "type": "object",
    "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
    "required": ["a", "b"],
}
INVOICE = {
    "type": "object",
    "properties": {"items": {"type": "array", "items": {"type": "string"}}, "total": {"type": "number"}},
    "required": ["items", "total"],
}


class Listener:
    """Keeps the text of the first prompt that it is given."""

    def __init__(self, vocab, max_length=None):
        self.vocab, self.max_length, self.heard = vocab, max_length, None

    def encode_chat(self, messages):
        return self.vocab.encode("".join(f"<{each['role']}>{each['content']}" for each in messages))

    def logits(self, sequences):
        self.heard = self.heard or self.vocab.decode(sequences[0]).decode()
        return np.zeros((len(sequences), self.vocab.size))


def test_the_defaults_for_writing_apply_and_are_one_option_away(byte_vocab):
    wishes = '{"a":1,"b":2,"c":3}', '{"a":1,"b":2}'
    model = wishful_model(byte_vocab, *wishes)
    assert mw.generate(model, PROMPT, PAIR) == wishes[1]
    assert mw.generate(model, PROMPT, PAIR, for_writing=False) == wishes[0]
    assert mw.generate(model, PROMPT, PAIR, extra_keys=True) == wishes[0]
    assert mw.generate(model, PROMPT, mw.Grammar.from_json_schema(PAIR)) == wishes[0]


def test_an_option_of_a_schema_is_a_keyword(byte_vocab):
    model = wishful_model(byte_vocab, '{"b":2,"a":1}', '{"a":1,"b":2}')
    assert mw.generate(model, PROMPT, PAIR) == '{"a":1,"b":2}'
    assert mw.generate(model, PROMPT, PAIR, property_order="any") == '{"b":2,"a":1}'


@pytest.mark.parametrize("constraint", [["a"], None, mw.Grammar.from_json_schema(PAIR)], ids=repr)
def test_an_option_that_cannot_apply_is_refused(constraint):
    with pytest.raises(TypeError, match="max_items"):
        mw.generate("never loaded", PROMPT, constraint, max_items=1)


def test_a_misspelt_option_is_named():
    with pytest.raises(TypeError, match="did you mean 'property_order'"):
        mw.generate("never loaded", PROMPT, PAIR, property_ordre="any")


def test_a_text_or_a_chat_gets_the_instruction_unless_told_not_to_or_there_is_no_room(byte_vocab):
    grammar = mw.Grammar.from_regex("up|down")

    def heard(prompt, context=None, **options):
        model = Listener(byte_vocab, context)
        mw.generate(model, prompt, grammar, **options)
        return model.heard

    instructed = mw.instruction_for(grammar) + "\n\nRequest: Which?"
    assert "down" in instructed
    assert heard("Which?") == instructed
    assert heard([{"role": "user", "content": "Which?"}]) == "<user>" + instructed
    assert heard("Which?", instruction=False) == heard(list(b"Which?")) == "Which?"
    assert heard("Which?", len(instructed) + 10, max_tokens=10) == instructed
    assert heard("Which?", len(instructed) + 9, max_tokens=10) == "Which?"
    assert heard("Which?", len(instructed) + 300) == instructed


@pytest.mark.parametrize(
    ("options", "is_shown"), [({"temperature": 1}, False), ({"instruction": True}, True)]
)
def test_choices_that_are_not_scored_both_ways_are_shown_only_when_asked(byte_vocab, options, is_shown):
    model = Listener(byte_vocab, None)
    mw.generate(model, "Which?", ["up", "down"], **options)
    assert ("down" in model.heard) == is_shown


def test_an_answer_that_does_not_fit_is_an_error_with_its_text(byte_vocab):
    model = wishful_model(byte_vocab, '{"items":["kettle","mug"],"total":57.00}')
    with pytest.raises(mw.GenerationError, match="raise max_tokens") as failure:
        mw.generate(model, PROMPT, INVOICE, max_tokens=23)
    assert failure.value.text == '{"items":["kettle","mug'


def test_a_long_answer_fits_by_default(byte_vocab):
    wish = json.dumps("a" * 1500)
    assert mw.generate(wishful_model(byte_vocab, wish), PROMPT, {"type": "string"}) == wish


def test_each_closed_answer_comes_with_a_warning_or_is_an_error(byte_vocab):
    model = wishful_model(byte_vocab, '{"items":["kettle","mug"],"total":57.00}')
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for _ in range(3):
            text = mw.generate(model, PROMPT, INVOICE, max_tokens=23, budget=True)
    assert json.loads(text)["items"] == []
    assert [(each.category, each.message.pointer, each.filename) for each in caught] == 3 * [
        (mw.BudgetWarning, "/items", __file__)
    ]
    with pytest.raises(mw.GenerationError, match="`/items`") as failure:
        mw.generate(model, PROMPT, INVOICE, max_tokens=23, budget=True, fail_if_cut=True)
    assert failure.value.text == text


def test_free_text_that_is_cut_off_is_returned_only_on_request(byte_vocab):
    model = wishful_model(byte_vocab, "abcdef")
    with pytest.raises(mw.GenerationError, match="cut off"):
        mw.generate(model, PROMPT, None, max_tokens=3)
    with pytest.warns(mw.BudgetWarning, match="cut off"):
        assert mw.generate(model, PROMPT, None, max_tokens=3, fail_if_cut=False) == "abc"


def test_generate_cannot_stream():
    with pytest.raises(ValueError, match=r"maskwright\.stream"):
        mw.generate("never loaded", PROMPT, PAIR, stream=True)


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        (
            {"content": [{"type": "text", "text": "What?"}, {"type": "image_url", "image_url": {}}]},
            "image_url",
        ),
        ({"content": [{"type": "image"}]}, "image"),
        ({"content": [{"audio": "a.wav"}]}, "audio"),
        ({"content": ["What?", np.zeros((2, 2))]}, "ndarray"),
        ({"content": "What?", "images": ["a.png"]}, "images"),
    ],
)
def test_an_image_is_an_error_and_is_never_dropped(byte_vocab, message, kind):
    chat = [{"role": "system", "content": "Look."}, {"role": "user", **message}]
    for call in (mw.generate, mw.classify):
        with pytest.raises(ValueError, match=f"message 1 of the prompt holds `{kind}`"):
            call(Listener(byte_vocab), chat, ["red", "blue"])
