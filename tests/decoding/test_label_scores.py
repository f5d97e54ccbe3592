import pytest

import maskwright as mw
from tests.decoding.talkers import Talker, saying

LABELS = ["book_flight", "book_hotel", "weather"]


def biased(prompt):
    """It leans to the first label of a list, and answers in words where it is shown none."""
    weights = {"book_flight": 1, "book_hotel": 1, "weather": 9 if "rain" in prompt else 1}
    if "one of" in prompt:
        return weights | {"book_flight": 12}
    return {label.replace("_", " ") + ", I think": weight for label, weight in weights.items()}


def test_a_leaning_that_does_not_depend_on_the_question_is_taken_off(byte_vocab):
    model = Talker(byte_vocab, biased)
    answer = mw.generate(model, "Will it rain?", LABELS, trace=True)
    probabilities = mw.classify(model, "Will it rain?", LABELS)
    assert answer.value == next(iter(probabilities)) == "weather"
    assert answer.fields[""].probability == pytest.approx(probabilities["weather"])
    assert "".join(step.text for step in answer.trace[:-1]) == "weather"


def test_a_label_does_not_get_the_probability_of_a_longer_one(byte_vocab):
    assert mw.generate(saying(byte_vocab, {"tax_form": 7, "tax": 3}), "?", ["tax", "tax_form"]) == "tax_form"


def test_a_validator_gets_the_next_best_label(byte_vocab):
    model = saying(byte_vocab, {"a": 5, "b": 2, "c": 3})
    assert mw.generate(model, "?", ["a", "b", "c"], validator=lambda text: text != "a") == "c"
    with pytest.raises(mw.GenerationError, match="no other choice"):
        mw.generate(model, "?", ["a", "b"], validator=lambda text: False)


def test_labels_that_the_caller_lists_are_not_compared_with_labels_unlisted(byte_vocab):
    def replies(prompt):
        if "rare" not in prompt:
            return {"yes": 1, "rare": 1e-6}
        return {"yes": 3 if "Sure" in prompt else 1, "rare": 1}

    assert mw.generate(Talker(byte_vocab, replies), "Say yes or rare: Sure.", ["rare", "yes"]) == "yes"


def test_what_is_labelled_may_stand_in_an_earlier_message(byte_vocab):
    model = Talker(byte_vocab, lambda prompt: {"good": 20 if "love" in prompt else 1, "bad": 1})
    chat = [{"role": "system", "content": "I love it."}, {"role": "user", "content": "Sentiment?"}]
    assert mw.classify(model, chat, ["bad", "good"])["good"] > 0.95


def test_none_of_these_wins_where_the_model_would_say_no_label(byte_vocab):
    model = Talker(byte_vocab, lambda prompt: {"Paris": 1} if "France" in prompt else {"cat": 1, "dog": 9})
    found = mw.classify(model, "The capital of France?", ["cat", "dog", "none of these"])
    assert found["none of these"] > 0.9
    model = Talker(byte_vocab, lambda prompt: {"cat": 99 if "purrs" in prompt else 1, "dog": 9})
    assert mw.classify(model, "It purrs.", ["cat", "dog", "none of these"])["cat"] > 0.8
