import numpy as np
import pytest

import maskwright as mw
from benchmarks.scripted import PROMPT, ScriptedModel, noise_model

LABELS = ["yes", "yes indeed", "yet", "no", "né"]


def normalised(weights):
    return pytest.approx(
        {label: weight / sum(weights.values()) for label, weight in weights.items()}, rel=1e-3
    )


def brute_force(model, text):
    probability, tokens = 1.0, [*model.vocab.encode(text), *model.vocab.eos_token_ids]
    for length, token in enumerate(tokens):
        weights = np.exp(model.script(tokens[:length]).astype(float))
        probability *= weights[token] / weights.sum()
    return probability


def test_it_agrees_with_brute_force_and_asks_about_each_prefix_once(byte_vocab):
    model = noise_model(byte_vocab)
    found = mw.classify(model, PROMPT, iter([*LABELS, "no"]))
    assert found == normalised({label: brute_force(model, label) for label in LABELS})
    assert list(found.values()) == sorted(found.values(), reverse=True)
    assert sum(model.batches) == len({label.encode()[:length] for label in LABELS for length in range(20)})


def test_a_label_counts_with_and_without_the_dummy_space(spaced_vocab):
    model, labels = noise_model(spaced_vocab), ["yes", "no"]
    expected = {label: brute_force(model, label) + brute_force(model, " " + label) for label in labels}
    assert mw.classify(model, PROMPT, labels) == normalised(expected)


def test_many_labels_after_a_long_prompt_are_asked_about_a_few_at_a_time(byte_vocab):
    model = ScriptedModel(byte_vocab, lambda output: np.zeros(byte_vocab.size))
    found = mw.classify(model, [0] * 2000, [str(number) for number in range(10, 50)])
    assert list(found.values()) == pytest.approx([1 / 40] * 40)
    assert max(model.batches) == 2


def test_bad_input_says_what_is_wrong(byte_vocab):
    with pytest.raises(TypeError, match="list of str"):
        mw.classify("never loaded", PROMPT, "yes")
    with pytest.raises(mw.GrammarError):
        mw.classify("never loaded", PROMPT, [])
    with pytest.raises(mw.GenerationError, match="none of the labels"):
        mw.classify(ScriptedModel(byte_vocab, lambda output: np.full(257, np.nan)), PROMPT, ["a"])


def test_a_real_model_agrees_with_one_whole_pass_for_each_label(smol_model):
    import torch

    network, tokenizer = smol_model
    prompt = tokenizer.encode(
        "<|im_start|>user\nCapital of France? One word.<|im_end|>\n<|im_start|>assistant\n"
    )
    expected = {}
    for label in ["Paris", "Paris, France", "Parma", "Rome"]:
        tokens = [*tokenizer.encode(label), tokenizer.eos_token_id]
        with torch.inference_mode():
            scores = network(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 :].log_softmax(-1)
        expected[label] = float(scores[range(len(tokens)), tokens].double().sum().exp())
    assert mw.classify(smol_model, prompt, list(expected)) == normalised(expected)
