import json

import pytest

import maskwright as mw
from tests.decoding.talkers import Talker, saying

NUMBER = {"type": "object", "properties": {"answer": {"type": "integer"}}, "required": ["answer"]}
QUESTION = "What is 6 times 7?"
THOUGHT = "Six sevens make 42."
GUESSES = {'{"answer": 13}': 4, '{"answer": 67}': 3, '{"answer": 76}': 3}


def pupil(vocab, guesses=GUESSES, thought=THOUGHT):
    """It guesses when it is asked for JSON at once, and knows the answer once it has said it in words."""

    def replies(prompt):
        if thought in prompt:
            return {'{"answer": 42}': 1}
        return guesses if "JSON" in prompt else {thought: 1}

    return Talker(vocab, replies)


def ask(model, constraint=NUMBER, prompt=QUESTION, **options):
    (answer,) = mw.generate_many(model, [prompt], constraint, progress=False, **options)
    return answer


def test_a_doubtful_answer_is_thought_over_and_every_token_is_counted(byte_vocab):
    model = pupil(byte_vocab)
    answer = ask(model)
    assert (answer.value, answer.thought) == ('{"answer": 42}', THOUGHT)
    assert model.prompts[1] == f"<user>{QUESTION}"
    assert answer.result.thinking_tokens == len('{"answer": 13}') + 1 + len(THOUGHT) + 1
    assert answer.result.completion_tokens == answer.result.thinking_tokens + len(answer.value) + 1
    assert mw.generate(model, QUESTION, int) == 42


def test_a_sure_answer_is_thought_over_only_on_request(byte_vocab):
    model = pupil(byte_vocab, {'{"answer": 13}': 6, '{"answer": 67}': 4})
    direct = ask(model)
    assert (direct.value, direct.thought, direct.result.thinking_tokens) == ('{"answer": 13}', None, 0)
    assert ask(model, think=True).value == '{"answer": 42}'
    assert ask(pupil(byte_vocab), think=False).value == '{"answer": 13}'


def test_neither_free_text_nor_what_follows_a_value_sets_thinking_off(byte_vocab):
    texts = saying(byte_vocab, {'{"name": "Ann"}': 4, '{"name": "Bo"}': 3, '{"name": "Cy"}': 3})
    answer = ask(texts, {"properties": {"name": {"type": "string"}}})
    assert (answer.thought, answer.fields["/name"].probability) == (None, pytest.approx(0.4))
    endings = saying(byte_vocab, {'{"answer": 5}': 4, '{"answer": 5\n}': 3, '{"answer": 5 }': 3})
    answer = ask(endings)
    assert (answer.thought, answer.fields["/answer"].probability) == (None, pytest.approx(1))


def test_a_thought_that_nobody_asked_for_never_costs_the_answer(byte_vocab):
    answer = ask(pupil(byte_vocab, thought="Hm. " * 50), max_tokens=100)
    assert (answer.value, answer.error, answer.thought) == ('{"answer": 13}', None, None)
    assert len(answer.value) + 32 < answer.result.completion_tokens <= 100


def test_a_thought_that_was_asked_for_is_cut_off_or_under_a_budget_ended(byte_vocab):
    model = Talker(byte_vocab, lambda prompt: {'{"answer": 42}' if "JSON" in prompt else "Hm. " * 50: 1})
    with pytest.raises(mw.GenerationError, match="the thought was cut off after 60 tokens"):
        mw.generate(model, QUESTION, NUMBER, think=True, max_tokens=60)
    answer = ask(model, think=True, max_tokens=60, budget=True)
    assert (answer.value, len(answer.thought), answer.result.thinking_ended_early) == (
        '{"answer": 42}',
        30,
        True,
    )


def test_bad_requests_to_think_say_what_is_wrong(byte_vocab):
    with pytest.raises(ValueError, match='True, False or "auto", not 1'):
        mw.generate("never loaded", QUESTION, NUMBER, think=1)
    with pytest.raises(ValueError, match="not as token ids"):
        mw.generate(pupil(byte_vocab), [1, 2], NUMBER, think=True)


def test_each_value_has_its_probability_and_its_place_in_the_prompt(byte_vocab):
    reply = '{"to": "Zoë", "a/b": [12, true], "size": "%s"}'
    model = saying(byte_vocab, {reply % "XL": 6, reply % "L": 3, reply % "S": 1})
    schema = {"type": "object", "properties": {"to": {}, "a/b": {}, "size": {"enum": ["S", "L"]}}}
    prompt = "Send 112 or 12 to zoë"
    fields = ask(
        model, schema, [{"role": "system", "content": "12"}, {"role": "user", "content": prompt}]
    ).fields
    assert list(fields) == ["", "/to", "/a~1b", "/a~1b/0", "/a~1b/1", "/size"]
    assert [prompt[slice(*fields[key].span)] for key in ("/to", "/a~1b/0")] == ["zoë", "12"]
    assert (fields["/a~1b/0"].span, fields["/a~1b/1"].span) == ((12, 14), None)
    assert [key for key, field in fields.items() if field.overrode] == ["", "/size"]
    assert [fields[key].probability for key in ("/to", "/size", "")] == pytest.approx([1, 0.3, 0.3])


@pytest.mark.parametrize("options", [{}, {"beams": 2}, {"temperature": 0.01, "seed": 1}])
def test_a_value_that_the_grammar_forced_at_the_end_is_scored_too(byte_vocab, options):
    answer = ask(saying(byte_vocab, '"pedicure"'), {"enum": ["pediatrics", "x"]}, think=False, **options)
    assert answer.fields[""].overrode
    assert answer.fields[""].probability < 0.01


def test_the_fields_of_a_number_are_those_of_the_number(byte_vocab):
    fields = ask(saying(byte_vocab, '{"answer": 7}'), int).fields
    assert {pointer: field.span for pointer, field in fields.items()} == {"": (16, 17)}


def test_a_real_model_takes_its_answer_from_its_thought(smol_model):
    question = "What is 12 plus 7?"
    answer = ask(smol_model, prompt=question, think=True, max_tokens=300)
    assert str(json.loads(answer.value)["answer"]) in answer.thought
