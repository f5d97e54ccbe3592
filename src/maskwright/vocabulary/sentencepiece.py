"""Reads SentencePiece's `.model` files."""

from __future__ import annotations

from functools import partial
from typing import Any

from maskwright.vocabulary.huggingface import decode_with_replacements
from maskwright.vocabulary.table import Encoder, TokenTable

# normalizer_spec {add_dummy_prefix: false, remove_extra_whitespaces: false}. Appending to a protocol buffer
# overrides its fields, with any release of the library.
_KEEP_SPACES_AS_GIVEN = b"\x1a\x04\x18\x00\x20\x00"


def decode_piece(piece: str) -> bytes:
    return decode_with_replacements(piece, [("▁", " ")], byte_fallback=True)


def read(source: bytes) -> TokenTable:
    model = _load(source)
    table = TokenTable([None] * model.vocab_size(), make_encoder=partial(_encoder, source))
    for token_id in range(model.vocab_size()):
        piece = model.id_to_piece(token_id)
        if model.is_control(token_id) or model.is_unknown(token_id):
            table.put_special(token_id, piece)
        elif not model.is_unused(token_id):
            table.tokens[token_id] = decode_piece(piece)
    table.adds_leading_space = "".join(model.encode("a", out_type=str)).startswith("▁")
    if model.eos_id() >= 0:
        table.eos_token_ids.append(model.eos_id())
    return table


def _load(source: bytes) -> Any:
    from sentencepiece import SentencePieceProcessor

    model = SentencePieceProcessor()
    try:
        model.LoadFromSerializedProto(source)
    except RuntimeError:
        raise ValueError("it is not a tokenizer.json, Tekken, tiktoken or SentencePiece file") from None
    return model


def _encoder(source: bytes) -> Encoder:
    model = _load(source + _KEEP_SPACES_AS_GIVEN)
    return lambda text: list(model.encode(text))
