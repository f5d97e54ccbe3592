import json

import pydantic
import pytest

import maskwright as mw
from tests.decoding.talkers import saying

TEXT = 'Play "So What" by Miles Davis, then Miles Davis again'
QUOTE = {"type": "string", "x-quote": True}


class Request(pydantic.BaseModel):
    album: mw.Quote | None = None
    artist: mw.Quote
    year: mw.Quote | None
    tags: list[mw.Quote] = []
    mood: str = ""


def answer_to(vocab, replies, constraint=Request, **options):
    replies = {json.dumps(reply): weight for reply, weight in replies}
    return mw.generate(saying(vocab, replies), TEXT, constraint, trace=True, think=False, **options)


def test_a_quote_that_the_text_does_not_support_is_left_out(byte_vocab):
    reply = {
        "album": "Not specified",
        "artist": "miles davis",
        "year": "1959",
        "tags": ["x", '"So What"', ""],
    }
    answer = answer_to(byte_vocab, [({**reply, "mood": "calm"}, 1)])
    assert answer.value == Request(artist="Miles Davis", year=None, tags=['"So What"'], mood="calm")
    assert json.loads(answer.result.text).keys() == {"artist", "year", "tags", "mood"}
    assert TEXT[slice(*answer.fields["/tags/0"].span)] == '"So What"'
    assert "/album" not in answer.fields


def test_a_required_quote_is_held_to_the_text_and_marked(byte_vocab):
    replies = [({"artist": "Coltrane", "year": None}, 9), ({"artist": "Davis", "year": None}, 1)]
    answer = answer_to(byte_vocab, replies)
    assert answer.value.artist == "Davis"
    assert answer.fields["/artist"].overrode


def test_an_unsure_quote_is_not_used_more_often_than_the_text_has_it(byte_vocab):
    schema = {"properties": dict.fromkeys("abc", QUOTE)}
    for word, kept in (("Play", "a"), ("Miles", "ab")):
        ends = [word, "x", "y"]
        replies = [
            ({"a": word, "b": b, "c": c}, 1 + (b == word) / 2 + (c == word) / 4) for b in ends for c in ends
        ]
        assert json.loads(answer_to(byte_vocab, replies, schema).value) == dict.fromkeys(kept, word)


def test_a_validator_sees_the_answer_that_is_returned(byte_vocab):
    seen = []
    answer = answer_to(byte_vocab, [({"a": "no"}, 1)], {"properties": {"a": QUOTE}}, validator=seen.append)
    assert seen[-1] == answer.value == "{}"


def test_a_quote_inside_another_grammar_is_held_by_the_mask(byte_vocab):
    grammar = "say " + mw.Grammar.from_json_schema(QUOTE)
    assert mw.generate(saying(byte_vocab, {'say "jazz"': 9, 'say "Play"': 1}), TEXT, grammar) == 'say "Play"'


def test_the_text_can_be_given_apart_from_the_prompt(byte_vocab):
    grammar = mw.Grammar.from_json_schema({**QUOTE, "maxLength": 4}, quote_from=TEXT)
    assert [grammar.matches(json.dumps(each)) for each in ("What", "Miles", "what", "")] == [
        True,
        *[False] * 3,
    ]
    assert mw.Grammar.from_bytes(grammar.to_bytes()).matches('"What"')
    model = saying(byte_vocab, '{"a": "Play", "b": "rain"}')
    schema = {"properties": {"a": QUOTE, "b": QUOTE}}
    assert json.loads(mw.generate(model, TEXT, schema, quote_from="No rain")) == {"b": "rain"}


def test_a_quote_with_no_text_is_refused(byte_vocab):
    with pytest.raises(ValueError, match="needs the user's text"):
        mw.generate(saying(byte_vocab, '""'), [1], QUOTE)
    with pytest.raises(mw.GrammarError, match="x-quote"):
        mw.Grammar.from_json_schema({"type": "string", "x-quote": "yes"})
