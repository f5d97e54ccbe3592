"""Reads `tokenizer.json`, the format of the `tokenizers` library."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from maskwright.vocabulary.table import Encoder, TokenTable

_BYTE_PIECE = re.compile(r"<0x([0-9A-Fa-f]{2})>")


def _byte_level_alphabet() -> list[int]:
    """For `str.translate`: the byte that each character stands for, and U+FFFF for the others."""
    shown = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
    hidden = [byte for byte in range(256) if byte not in shown]
    return [char if char in shown else 0xFFFF for char in range(256)] + hidden


_ALPHABET = _byte_level_alphabet()


def read(spec: dict[str, Any], source: bytes) -> TokenTable:
    """`spec` is the parsed `source`."""
    model = spec["model"]
    decode_piece = piece_decoder(spec)
    vocab = model["vocab"]
    pieces = vocab.items() if isinstance(vocab, dict) else [(item[0], i) for i, item in enumerate(vocab)]

    table = TokenTable([], make_encoder=partial(_encoder, source))
    table.adds_leading_space = any(map(_drops_leading_space, _steps(spec.get("decoder"))))
    ids = [token_id for _, token_id in pieces]
    table.put(max(ids), None)
    table.put(min(ids), None)
    tokens = table.tokens
    for piece, token_id in pieces:
        tokens[token_id] = decode_piece(piece)

    if model.get("unk_id") is not None:
        table.put_special(model["unk_id"], vocab[model["unk_id"]][0])
    elif model.get("unk_token") in vocab:
        table.put_special(vocab[model["unk_token"]], model["unk_token"])
    for added in spec.get("added_tokens") or ():
        if added.get("special"):
            table.put_special(added["id"], added["content"])
        else:
            table.put(added["id"], decode_piece(added["content"]))
    return table


def _drops_leading_space(step: dict[str, Any]) -> bool:
    if step["type"] == "Metaspace":
        return step.get("prepend_scheme") != "never" and step.get("add_prefix_space") is not False
    return step["type"] == "Strip" and step.get("content") == " " and bool(step.get("start"))


def piece_decoder(spec: dict[str, Any]) -> Callable[[str], bytes]:
    """The function from a piece to the bytes that the tokenizer's decoder writes for it, in mid-text."""
    steps = list(_steps(spec.get("decoder") or spec.get("pre_tokenizer")))
    kinds = [step["type"] for step in steps]
    if "ByteLevel" in kinds:
        return _decode_byte_level

    replacements = []
    for step in steps:
        if step["type"] == "Metaspace":
            replacements.append((step.get("replacement", "▁"), " "))
        elif step["type"] == "Replace" and "String" in step["pattern"]:
            replacements.append((step["pattern"]["String"], step["content"]))
        elif step["type"] not in ("ByteFallback", "Fuse", "Strip") and spec.get("decoder"):
            raise ValueError(
                f"with a {step['type']} decoder a token's text depends on its neighbours, so masks cannot be "
                "exact; use a model with a byte-level or SentencePiece tokenizer"
            )
    return partial(decode_with_replacements, replacements=replacements, byte_fallback="ByteFallback" in kinds)


def decode_with_replacements(piece: str, replacements: list[tuple[str, str]], byte_fallback: bool) -> bytes:
    if byte_fallback and (byte := _BYTE_PIECE.fullmatch(piece)):
        return bytes.fromhex(byte[1])
    for old, new in replacements:
        piece = piece.replace(old, new)
    return piece.encode()


def _decode_byte_level(piece: str) -> bytes:
    try:
        return piece.translate(_ALPHABET).encode("latin-1")
    except UnicodeEncodeError:  # An added token, written as plain text.
        return piece.encode()


def _steps(stage: dict[str, Any] | None) -> Iterator[dict[str, Any]]:
    """The steps of a normaliser, pre-tokenizer or decoder, with sequences flattened."""
    if stage is None:
        return
    if stage["type"] != "Sequence":
        yield stage
    for key in ("normalizers", "pretokenizers", "decoders"):
        for inner in stage.get(key, ()):
            yield from _steps(inner)


def _encoder(source: bytes) -> Encoder:
    """The tokenizer as it splits text that continues other text: no dummy space, no special token."""
    from tokenizers import Tokenizer

    spec = json.loads(source)
    spec.update(truncation=None, padding=None, post_processor=None)
    normalizers = [
        step for step in _steps(spec.get("normalizer")) if step["type"] not in ("Prepend", "Strip")
    ]
    spec["normalizer"] = {"type": "Sequence", "normalizers": normalizers}
    for step in _steps(spec.get("pre_tokenizer")):
        if step["type"] == "Metaspace":
            step.pop("add_prefix_space", None)
            step["prepend_scheme"] = "never"
        elif step["type"] == "ByteLevel":
            step["add_prefix_space"] = False
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    tokenizer.encode_special_tokens = True
    return lambda text: list(tokenizer.encode(text, add_special_tokens=False).ids)
