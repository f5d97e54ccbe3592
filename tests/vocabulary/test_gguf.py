"""The vocabularies that llama.cpp tests itself with. `.ci/llama-cpp` fetches them and runs this."""

import os
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import maskwright as mw
from maskwright.vocabulary.vocabulary import adds_leading_space

WITHOUT_DUMMY_SPACE = [
    *("aquila", "command-r", "deepseek-coder", "deepseek-llm", "falcon", "gemma-4", "gpt-2", "gpt-neox"),
    *("llama-bpe", "mpt", "qwen2", "qwen35", "refact", "starcoder"),
]
WITH_DUMMY_SPACE = ["baichuan", "llama-spm", "phi-3", "nomic-bert-moe"]


@pytest.fixture
def file_of():
    if not (source := os.environ.get("LLAMA_CPP_SOURCE")):
        pytest.skip("LLAMA_CPP_SOURCE does not name llama.cpp's folder; .ci/llama-cpp runs these tests")
    return lambda name: Path(source, "models", f"ggml-vocab-{name}.gguf")


def recorded_cases(file):
    """Texts with the ids that the model's own tokenizer gave them, as llama.cpp's authors recorded those."""
    inputs, outputs = Path(f"{file}.inp"), Path(f"{file}.out")
    if not inputs.exists():
        return []
    separator = b"\n__ggml_vocab_test__\n"
    texts = inputs.read_bytes().removesuffix(separator).split(separator)
    ids = [list(map(int, line.split())) for line in outputs.read_text().splitlines()]
    return list(zip(texts, ids, strict=True))


@pytest.mark.parametrize("name", WITHOUT_DUMMY_SPACE + WITH_DUMMY_SPACE)
def test_tokens_decode_to_what_the_models_own_tokenizer_was_given(file_of, name):
    vocab = mw.Vocabulary.from_pretrained(file_of(name))
    assert adds_leading_space(vocab) == (name in WITH_DUMMY_SPACE)
    dummy = b" " * adds_leading_space(vocab)
    for text, ids in recorded_cases(file_of(name)):
        if text:
            assert vocab.decode(ids) == dummy + text
            assert vocab.encode(dummy + text) == ids

    matcher, mask = mw.Matcher(mw.Grammar.from_json_schema(True), vocab), mw.allocate_bitmask(1, vocab.size)
    for token in [*vocab.encode('{"city": "Zürich 東京", "n": [1.5, true]}'), vocab.eos_token_ids[0]]:
        matcher.fill_bitmask(mask)
        assert np.unpackbits(mask.view(np.uint8), bitorder="little")[token]
        assert matcher.accept(token)
    assert matcher.is_finished


def test_llama_3_has_the_tokens_of_its_makers_file(file_of, llama_vocab):
    vocab = pickle.loads(pickle.dumps(mw.Vocabulary.from_pretrained(file_of("llama-bpe"))))
    assert vocab.tokens == llama_vocab.tokens
    assert vocab.special_tokens["<|eot_id|>"] in vocab.eos_token_ids
    assert vocab.encode("1234567 unbelievable") == llama_vocab.encode("1234567 unbelievable")


def test_word_piece_is_refused(file_of, capfd):
    with pytest.raises(ValueError, match=r"bert-bge.gguf: .*WordPiece"):
        mw.Vocabulary.from_pretrained(file_of("bert-bge"))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("length", [4, 30, 100_000])
def test_a_file_that_is_cut_short_is_named(file_of, tmp_path, length):
    (tmp_path / "cut.gguf").write_bytes(file_of("gpt-2").read_bytes()[:length])
    with pytest.raises(ValueError, match=r"cut.gguf: .*cut short"):
        mw.Vocabulary.from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("contents", "error", "message"),
    [
        (b"GGUF\3\0\0\0", ImportError, r"maskwright\[llama-cpp\]"),
        (b"version https://git-lfs.github.com/spec/v1\n", ValueError, "git lfs pull"),
        (b"<!DOCTYPE html>", ValueError, "download it again"),
        (None, FileNotFoundError, "no file"),
    ],
)
def test_what_to_do_is_said_without_llama_cpp(tmp_path, monkeypatch, contents, error, message):
    monkeypatch.setitem(sys.modules, "llama_cpp", None)
    monkeypatch.chdir(tmp_path)
    if contents:
        Path("model.gguf").write_bytes(contents)
    with pytest.raises(error, match=message):
        mw.Vocabulary.from_pretrained("model.gguf")
