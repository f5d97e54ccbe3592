"""Reads tiktoken and Tekken files, which both list tokens' bytes in order of merging."""

from __future__ import annotations

from binascii import a2b_base64
from collections.abc import Iterable
from functools import partial
from typing import Any

from maskwright.vocabulary.table import MAX_SIZE, Encoder, TokenTable

LLAMA_3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)

# Tekken files up to version 7 leave their special tokens' names to the reader.
_TEKKEN_NAMES = """
    <unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS] [/TOOL_RESULTS]
    [TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] [MIDDLE] [SUFFIX] [SYSTEM_PROMPT]
    [/SYSTEM_PROMPT] [TOOL_CONTENT]
"""

# tiktoken's pattern matcher overflows its stack on a very long run of one kind of character.
_CHUNK = 25_000


def read_tiktoken(source: bytes, pattern: str = LLAMA_3_PATTERN) -> TokenTable:
    """Each line is a token in base 64 and its rank."""
    fields = source.split()
    return from_ranks(zip(map(a2b_base64, fields[::2]), map(int, fields[1::2]), strict=True), pattern)


def read_tekken(spec: dict[str, Any]) -> TokenTable:
    config = spec["config"]
    first = config["default_num_special_tokens"]
    entries = spec["vocab"][: config["default_vocab_size"] - first]
    ranks = ((a2b_base64(entry["token_bytes"]), first + entry["rank"]) for entry in entries)
    table = from_ranks(ranks, config["pattern"])

    names = {entry["rank"]: entry["token_str"] for entry in spec.get("special_tokens") or ()}
    names = names or dict(enumerate(_TEKKEN_NAMES.split()))
    for token_id in range(first):
        table.put_special(token_id, names.get(token_id, f"<SPECIAL_{token_id}>"))
    table.eos_token_ids = [token_id for token_id, name in names.items() if name == "</s>"]
    return table


def from_ranks(ranks: Iterable[tuple[bytes, int]], pattern: str) -> TokenTable:
    table = TokenTable([])
    tokens = table.tokens
    for text, token_id in ranks:
        if token_id == len(tokens) < MAX_SIZE:
            tokens.append(text)
        else:
            table.put(token_id, text)
    table.make_encoder = partial(_encoder, tuple(tokens), pattern)
    return table


def _encoder(tokens: tuple[bytes | None, ...], pattern: str) -> Encoder:
    from tiktoken import Encoding

    ranks = {text: token_id for token_id, text in enumerate(tokens) if text}
    if not all(bytes([byte]) in ranks for byte in range(256)):
        return lambda text: []  # tiktoken would panic; an empty answer selects the fallback.
    encode = Encoding("vocabulary", pat_str=pattern, mergeable_ranks=ranks, special_tokens={}).encode_ordinary
    return lambda text: [i for at in range(0, len(text), _CHUNK) for i in encode(text[at : at + _CHUNK])]
