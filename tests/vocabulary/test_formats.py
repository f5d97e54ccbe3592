"""Each format against the library that defines it."""

import json
import shutil

import pytest
from huggingface_hub import hf_hub_download
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
from mistral_common.tokens.tokenizers.tekken import Tekkenizer
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

import maskwright as mw
from benchmarks import llama

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = 'Hello,  wörld!\n\t{"price": 1234.5} 今天 🦜 ꙮ'


@pytest.fixture(scope="module")
def smol_file():
    return hf_hub_download(SMOL, "tokenizer.json")


@pytest.fixture(scope="module")
def sentencepiece_vocab(mistral_files):
    return mw.Vocabulary.from_pretrained(mistral_files / "tokenizer.model.v1")


def test_byte_level_bpe(smol_vocab, smol_file):
    tokenizer = Tokenizer.from_file(smol_file)
    assert (smol_vocab.size, smol_vocab.eos_token_ids) == (49152, (2,))
    assert smol_vocab.special_tokens["<|im_start|>"] == 1
    texts = tokenizer.decode_batch([[i] for i in range(smol_vocab.size)])
    assert [(token or b"").decode(errors="replace") for token in smol_vocab.tokens] == texts
    assert smol_vocab.encode(TEXT) == tokenizer.encode(TEXT).ids


def test_a_loaded_tokenizer_with_added_tokens(smol_vocab):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    tokenizer.add_tokens(["<think>", "two words 中"])
    tokenizer.add_tokens(["<|tool|>"], special_tokens=True)
    vocab = mw.Vocabulary.from_tokenizer(tokenizer)
    assert vocab.tokens == (*smol_vocab.tokens, b"<think>", "two words 中".encode(), None)
    assert (vocab.special_tokens["<|tool|>"], vocab.eos_token_ids) == (49154, (2,))
    assert vocab.encode("<think>") == [49152]


def test_tiktoken(llama_vocab):
    encoding = llama.load_encoding()
    assert (llama_vocab.size, llama_vocab.eos_token_ids) == (128256, (128009,))
    assert llama_vocab.tokens == (*encoding.decode_tokens_bytes(range(128000)), *[None] * 256)
    assert llama_vocab.encode(TEXT) == encoding.encode(TEXT)
    assert llama_vocab.decode(llama_vocab.encode(" " * 300_000)) == b" " * 300_000
    assert mw.Vocabulary.from_tokenizer(encoding, eos_token_ids=[128009]).tokens == llama_vocab.tokens


def test_tekken(mistral_files):
    path = mistral_files / "tekken_240718.json"
    vocab, tokenizer = mw.Vocabulary.from_pretrained(path), Tekkenizer.from_file(path)
    assert (vocab.size, vocab.eos_token_ids) == (tokenizer.n_words, (tokenizer.eos_id,))
    assert vocab.special_tokens == {tokenizer.id_to_piece(i): i for i in range(1000)}
    assert vocab.tokens == (*[None] * 1000, *map(tokenizer.id_to_byte_piece, range(1000, vocab.size)))
    assert vocab.encode(TEXT) == tokenizer.encode(TEXT, bos=False, eos=False)


def test_sentencepiece(sentencepiece_vocab, mistral_files):
    vocab = sentencepiece_vocab
    model = SentencePieceProcessor(model_file=str(mistral_files / "tokenizer.model.v1"))
    assert (vocab.size, vocab.eos_token_ids) == (32000, (2,))
    assert vocab.special_tokens == {"<unk>": 0, "<s>": 1, "</s>": 2}
    assert vocab.tokens[3:259] == tuple(bytes([byte]) for byte in range(256))
    anchor = model.piece_to_id("a")  # After it, the decoder keeps a token's leading space.
    texts = model.decode([[anchor, i] for i in range(259, 32000)])
    assert ["a" + token.decode() for token in vocab.tokens[259:]] == texts
    assert vocab.encode(" " + TEXT) == model.encode(TEXT)
    assert mw.Vocabulary.from_tokenizer(model).tokens == vocab.tokens


def test_a_leading_space_counts_as_text(sentencepiece_vocab):
    (spaced,), (bare,) = sentencepiece_vocab.encode(" yes"), sentencepiece_vocab.encode("yes")
    matcher = mw.Matcher(mw.Grammar.from_choice(["yes"]), sentencepiece_vocab)
    assert (matcher.validate([spaced]), matcher.validate([bare])) == (0, 1)


def test_a_mistral_common_tokenizer(mistral_files):
    path = mistral_files / "mistral_instruct_tokenizer_240323.model.v3"
    vocab = mw.Vocabulary.from_tokenizer(MistralTokenizer.from_file(path))
    assert (vocab.size, vocab.special_tokens["[TOOL_CALLS]"], vocab.eos_token_ids) == (32768, 5, (2,))


@pytest.mark.parametrize("dummy_space", ["normalizer", "pre_tokenizer"])
def test_sentencepiece_in_tokenizer_json(dummy_space):
    pieces = ["<unk>", "</s>", "<0x0A>", "<0xC3>", "<0xA9>", "▁", "a", "b", "▁a", "ab", "▁ab"]
    merges = [("▁", "a"), ("a", "b")]
    ids = {piece: i for i, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", byte_fallback=True))
    if dummy_space == "normalizer":
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    vocab = mw.Vocabulary.from_tokenizer(tokenizer, eos_token_ids=[1])
    assert vocab.tokens == (None, None, b"\n", b"\xc3", b"\xa9", b" ", b"a", b"b", b" a", b"ab", b" ab")
    assert vocab.encode("ab ab\né") == [9, 8, 7, 2, 3, 4]


@pytest.mark.parametrize("name", ["smol_vocab", "llama_vocab", "sentencepiece_vocab"])
@pytest.mark.parametrize(
    "data", [b"", b"<|im_end|><|eot_id|></s>", "a▁b ﬁ".encode(), "中文 and 😀".encode()[1:-1], b"  a  "]
)
def test_encoding_gives_tokens_for_exactly_the_bytes_given(request, name, data):
    vocab = request.getfixturevalue(name)
    assert b"".join(vocab.tokens[i] for i in vocab.encode(data)) == data


def test_end_tokens_come_from_both_configs(tmp_path, smol_file):
    shutil.copy(smol_file, tmp_path / "tokenizer.json")
    with pytest.raises(ValueError, match="names no end token; pass eos_token_ids"):
        mw.Vocabulary.from_pretrained(tmp_path)

    added = {
        "49152": {"content": "<plain>", "special": False},
        "49154": {"content": "<end>", "special": True},
    }
    settings = {"eos_token": {"content": "<|im_end|>"}, "added_tokens_decoder": added}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings), encoding="utf-8-sig")
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": [49154, 2, 0]}')
    vocab = mw.Vocabulary.from_pretrained(tmp_path)
    assert vocab.eos_token_ids == (2, 49154, 0)
    assert vocab.tokens[49152:] == (b"<plain>", None, None)


def test_a_tokenizer_whose_text_depends_on_context_is_refused():
    tokenizer = Tokenizer(models.WordPiece({"[UNK]": 0, "a": 1, "##a": 2}, unk_token="[UNK]"))
    tokenizer.decoder = decoders.WordPiece()
    with pytest.raises(ValueError, match="WordPiece decoder"):
        mw.Vocabulary.from_tokenizer(tokenizer, eos_token_ids=[0])


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("tokenizer.json", b"{", "Expecting property name"),
        ("tokenizer.json", b'{"model": {}}', "unexpected contents"),
        ("tokenizer.json", b'{"model": {"vocab": {"a": 99999999999}}}', "token id 99999999999"),
        ("tokenizer.model", b"\x01\x02\x03", "not a tokenizer.json, Tekken, tiktoken or SentencePiece"),
        ("tokenizer.model", b"", "not a tokenizer.json, Tekken, tiktoken or SentencePiece"),
        ("tokenizer.model", b"YQ== 0\nYg== one\n", "invalid literal"),
        ("tokenizer.model", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_malformed_file_is_named(tmp_path, name, contents, message):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(ValueError, match=f"cannot read .*{name}: .*{message}"):
        mw.Vocabulary.from_pretrained(tmp_path)


def test_what_is_missing_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="found no tokenizer"):
        mw.Vocabulary.from_pretrained(tmp_path)
    with pytest.raises(FileNotFoundError, match="no file or folder"):
        mw.Vocabulary.from_pretrained(tmp_path / "absent")
    with pytest.raises(TypeError, match=r"use Vocabulary\.from_pretrained"):
        mw.Vocabulary.from_tokenizer(SMOL)
