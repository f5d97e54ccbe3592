import numpy as np
import pytest

import maskwright as mw


class Echo:
    """Wants to repeat the prompt's text before `=`. It keeps the tokens of each pass."""

    max_length = 60
    # With no drafts, a pass has one row for each prompt in it.
    rewinds_cheaply = False

    def __init__(self, vocab):
        self.vocab, self.passes = vocab, []

    def logits(self, sequences):
        self.passes.append([len(sequence) for sequence in sequences])
        logits = np.zeros((len(sequences), self.vocab.size))
        for row, sequence in zip(logits, sequences, strict=True):
            wish, _, written = bytes(sequence).partition(b"=")
            row[[*wish, 256][min(len(written), len(wish))]] = 9
        return logits


def test_each_row_has_its_value_or_its_error_and_says_whether_it_was_cut(byte_vocab, capsys):
    prompts = iter(["123=", "1" * 70, "7=", "123456789=", [9999]])
    answers = mw.generate_many(Echo(byte_vocab), prompts, int, max_tokens=5, instruction=False, budget=True)
    assert [answer.value for answer in answers] == [123, None, 7, 1234, None]
    assert [answer.cut for answer in answers] == [False, False, False, True, False]
    assert "context" in str(answers[1].error)
    assert "outside the vocabulary" in str(answers[4].error)
    assert "5/5" in capsys.readouterr().err
    (strict,) = mw.generate_many(
        Echo(byte_vocab),
        [list(b"123=")],
        int,
        instruction=False,
        max_tokens=2,
        progress=False,
    )
    assert (strict.value, strict.cut, type(strict.error)) == (None, True, mw.GenerationError)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(("bound", "rows"), [(1, 1), (50, 5), (10_000, 40)])
def test_passes_are_shared_within_the_bound(byte_vocab, bound, rows):
    model, numbers = Echo(byte_vocab), list(range(100, 140))
    prompts = [list(b"%d=" % number) for number in numbers]
    answers = mw.generate_many(
        model, prompts, int, instruction=False, max_tokens=6, batch_tokens=bound, progress=False
    )
    assert [answer.value for answer in answers] == numbers
    assert max(map(len, model.passes)) == rows
    assert len(model.passes) == 4 * len(numbers) / rows


def test_answers_that_outgrow_the_bound_take_turns(byte_vocab):
    model, wishes = Echo(byte_vocab), [letter * 600 for letter in "abc"]
    model.max_length = None
    prompts = [list(f"{wish}=".encode()) for wish in wishes]
    answers = mw.generate_many(model, prompts, str, batch_tokens=2700, progress=False)
    assert [answer.value for answer in answers] == wishes
    assert max(map(len, model.passes)) == 3
    assert max(len(rows) * max(rows) for rows in model.passes) <= 2700


@pytest.mark.parametrize("prompts", ["one text", [{"role": "user", "content": "one chat"}], [1, 2]])
def test_one_prompt_is_not_taken_for_many(prompts):
    with pytest.raises(TypeError, match="for one, use generate"):
        mw.generate_many("never loaded", prompts, int)


def test_a_real_model_gives_each_row_its_own_number(smol_model):
    from maskwright.integrations.transformers import TransformersModel

    model = TransformersModel(*smol_model)
    prompts = ["What is 2 + 2?", "Ada is 36 years old. How old is Ada?", "How many days are in a week?"]
    answers = mw.generate_many(model, prompts, int, progress=False)
    assert [answer.value for answer in answers] == [4, 36, 7]
    assert mw.generate(model, prompts[0], int) == 4
