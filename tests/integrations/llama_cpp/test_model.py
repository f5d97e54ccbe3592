import json
import re
import subprocess
import sys

import numpy as np
import pytest

import maskwright as mw
from maskwright.decoding import Decoder, Options


@pytest.fixture(scope="module")
def model(llama):
    from maskwright.integrations.llama_cpp import LlamaCppModel

    return LlamaCppModel(llama)


def logits_from_scratch(llama, sequence):
    import llama_cpp

    llama.reset()
    llama.eval(sequence)
    return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(llama.ctx, -1), (llama.n_vocab(),)).copy()


def test_logits_are_those_of_a_fresh_run_whatever_was_cached(llama, model):
    paris, rome = model.encode_text("The capital of France is"), model.encode_text("Rome was not built in")
    calls = [
        [paris, rome],
        [[*paris, 7042], [*paris, 260], [*rome, 253], [*rome, 253, 1194], paris],  # Beams, and a draft.
        [paris[:2], [*rome, 253], [*rome, 253]],
        [[*rome, token] for token in range(300, 311)],  # More than there are slots.
        [[*paris * 20], [*rome * 20], [*paris, *rome * 19]],  # More than there is room for.
    ]
    for sequences in calls:
        expected = np.stack([logits_from_scratch(llama, sequence) for sequence in sequences])
        distances = np.abs(model.logits(sequences)[:, None] - expected[None]).mean(axis=2)
        # Rounding depends on the batch, so each row need only be far nearer its own than any other.
        is_same = np.array([[one == other for other in sequences] for one in sequences])
        assert distances[is_same].max() < distances[~is_same].min() / 3


def test_sequences_side_by_side_each_run_one_token_a_step(model, monkeypatch):
    import llama_cpp

    decode, sizes = llama_cpp.llama_decode, []
    monkeypatch.setattr(
        llama_cpp, "llama_decode", lambda c, batch: sizes.append(batch.n_tokens) or decode(c, batch)
    )
    sequences = [model.encode_text(text) for text in ("One two", "Red green blue", "Cats and dogs")]
    for step in range(3):
        model.logits([[*sequence, *[260] * step] for sequence in sequences])
    assert sizes[1:] == [3, 3]


def test_prompts_are_the_tokens_that_transformers_gives(model):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    messages = [{"role": "user", "content": "Grüße, 東京!"}]
    text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    assert model.encode_prompt("Grüße, 東京!") == tokenizer.encode(text, add_special_tokens=False)
    with pytest.raises(ValueError, match="not valid Unicode"):
        model.encode_text("\ud800")
    with pytest.raises(ValueError, match="message 0 of the prompt holds `image`"):
        model.encode_chat([{"role": "user", "content": "What is this?", "image": "cat.png"}])


def test_budgets_beams_and_going_back(llama, model):
    prompt, word = model.encode_text("The capital of France is"), mw.Grammar.from_regex(r" [A-Z][a-z]{2,8}\.")
    assert Decoder(model).run(prompt, word, Options(beams=3, max_tokens=6)).text == " Paris."

    def refuse_paris(text):
        if text == " Paris.":
            raise ValueError("too obvious")

    result = Decoder(model).run(prompt, word, Options(validator=refuse_paris, max_tokens=6))
    assert (result.text != " Paris.", result.recoveries[0].action) == (True, "redo")
    result = Decoder(model).run(
        prompt, mw.Grammar.from_regex(r"[A-Za-z ,]{9,}\$"), Options(max_tokens=5, budget=True)
    )
    assert (result.text[-1], result.finish_reason) == ("$", "budget")
    assert re.fullmatch("[0-9]{5}", mw.generate(llama, "A zip code?", mw.Grammar.from_regex("[0-9]{5}")))


def test_a_lack_of_memory_is_not_blamed_on_the_file(gguf_file):
    program = f"""
import resource, sys
import maskwright.integrations.llama_cpp
from maskwright.cli.main import main
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 100 * 2**20,) * 2)
sys.exit(main(["generate", "--model", {gguf_file!r}, "--gpu-layers", "0", "--choice", "a", "?"]))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "error: not enough memory to load" in done.stderr


@pytest.mark.parametrize(("layers", "message"), [(-2, "a number of layers"), (4, "no GPU")])
def test_gpu_layers_that_cannot_be_had_are_an_error(gguf_file, layers, message):
    with pytest.raises(ValueError, match=message):
        mw.generate(gguf_file, "?", ["a"], gpu_layers=layers)


def test_the_command_runs_a_file_without_torch(gguf_file, tmp_path):
    (tmp_path / "schema.json").write_text('{"type": "array", "items": {"type": "integer"}, "maxItems": 3}')
    command = [sys.executable, "-m", "tests.integrations.llama_cpp.without_torch", "generate"]
    command += ["--json-schema", tmp_path / "schema.json", "List three primes."]
    done = subprocess.run([*command, "--model", gguf_file], capture_output=True, check=True)
    assert all(type(item) is int for item in json.loads(done.stdout))

    (tmp_path / "cut.gguf").write_bytes(b"GGUF\3\0")
    done = subprocess.run([*command, "--model", tmp_path / "cut.gguf"], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "cut.gguf: it is no whole GGUF model" in done.stderr
