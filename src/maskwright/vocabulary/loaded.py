"""Reads a tokenizer object, without importing the library that made it."""

from __future__ import annotations

import json
from typing import Any

from maskwright.vocabulary import gguf, huggingface, pretrained, ranked, sentencepiece
from maskwright.vocabulary.table import TokenTable


def read(tokenizer: Any) -> TokenTable:
    if hasattr(tokenizer, "n_ctx") and hasattr(tokenizer, "model_path"):
        return gguf.read_loaded(tokenizer)
    table = _read_backend(tokenizer)
    # transformers keeps the end token, and for some backends the added tokens, outside the backend.
    if hasattr(tokenizer, "sp_model") or not hasattr(tokenizer, "backend_tokenizer"):
        decode_piece = sentencepiece.decode_piece if hasattr(tokenizer, "sp_model") else str.encode
        for token_id, added in _optional(tokenizer, "added_tokens_decoder", {}).items():
            if added.special:
                table.put_special(token_id, added.content)
            elif added.content not in table.special_tokens:
                table.put(token_id, decode_piece(added.content))
    if isinstance(token_id := _optional(tokenizer, "eos_token_id", None), int):
        table.eos_token_ids.insert(0, token_id)
        if isinstance(name := _optional(tokenizer, "eos_token", None), str):
            table.put_special(token_id, name)
    return table


def _read_backend(tokenizer: Any) -> TokenTable:
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if hasattr(backend, "to_str"):
        source = backend.to_str().encode()
        return huggingface.read(json.loads(source), source)

    model = getattr(tokenizer, "sp_model", tokenizer)
    if hasattr(model, "serialized_model_proto"):
        table = sentencepiece.read(model.serialized_model_proto())
        if model is not tokenizer:
            _check_ids_agree(tokenizer, model)
        return table

    # Tokenizers that wrap a tiktoken encoding, or one of mistral-common's, keep it under one of these names.
    inners: list[Any] = [getattr(tokenizer, name, None) for name in ("model", "tokenizer", "mistral")]
    for inner in (tokenizer, *inners):
        if hasattr(inner, "_mergeable_ranks"):
            return _read_encoding(inner)
        if hasattr(inner, "instruct_tokenizer"):
            return pretrained.read(str(inner.instruct_tokenizer.tokenizer.file_path), None)
    raise TypeError(
        f"cannot read the tokens of a {type(tokenizer).__name__}; pass a transformers, tokenizers, "
        "sentencepiece or tiktoken tokenizer, or use Vocabulary.from_pretrained for a name or a path"
    )


def _read_encoding(encoding: Any) -> TokenTable:
    table = ranked.from_ranks(encoding._mergeable_ranks.items(), encoding._pat_str)
    for name, token_id in encoding._special_tokens.items():
        table.put_special(token_id, name)
    if "<|endoftext|>" in table.special_tokens:
        table.eos_token_ids.append(table.special_tokens["<|endoftext|>"])
    return table


def _check_ids_agree(tokenizer: Any, model: Any) -> None:
    """Some wrappers shift SentencePiece's ids, which would make every mask wrong."""
    token_id = model.vocab_size() // 2
    if tokenizer.convert_tokens_to_ids(model.id_to_piece(token_id)) != token_id:
        raise ValueError(
            f"{type(tokenizer).__name__} renumbers its SentencePiece model; load it with use_fast=True"
        )


def _optional(tokenizer: Any, name: str, default: Any) -> Any:
    try:
        value = getattr(tokenizer, name)
    except (AttributeError, NotImplementedError):
        return default
    return default if callable(value) else value
