"""Llama 3's vocabulary, from Meta's `llama-models` package (install it with `--no-deps`)."""

from base64 import b64decode
from importlib.metadata import distribution
from pathlib import Path

SIZE = 128_256
END = 128_009
PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_NAMES = {
    128_000: "<|begin_of_text|>",
    128_001: "<|end_of_text|>",
    128_006: "<|start_header_id|>",
    128_007: "<|end_header_id|>",
    128_008: "<|eom_id|>",
    128_009: "<|eot_id|>",
    128_010: "<|python_tag|>",
}
SPECIAL_TOKENS = {_NAMES.get(i, f"<|reserved_{i}|>"): i for i in range(128_000, SIZE)}


def tokenizer_file():
    return Path(distribution("llama-models").locate_file("llama_models/llama3/tokenizer.model"))


def load_vocabulary(**options):
    import maskwright as mw

    return mw.Vocabulary.from_tiktoken(
        tokenizer_file(), eos_token_ids=[END], special_tokens=SPECIAL_TOKENS, pattern=PATTERN, **options
    )


def load_ranks():
    """The text tokens' bytes and ids."""
    lines = tokenizer_file().read_bytes().splitlines()
    return {b64decode(text): int(rank) for text, rank in map(bytes.split, lines)}


def load_encoding():
    from tiktoken import Encoding

    return Encoding("llama3", pat_str=PATTERN, mergeable_ranks=load_ranks(), special_tokens=SPECIAL_TOKENS)
