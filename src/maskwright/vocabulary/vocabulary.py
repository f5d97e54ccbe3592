"""A model's tokens, indexed for making masks."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

from maskwright import _core, cache
from maskwright.vocabulary import loaded, pretrained, ranked
from maskwright.vocabulary.end_tokens import end_tokens_of, listed
from maskwright.vocabulary.table import MAX_SIZE, Encoder, TokenTable
from maskwright.vocabulary.warming import warm_up

# Under "surrogateescape", these stand for the bytes that are not part of a whole character.
_STRAY_BYTES = re.compile("([\udc80-\udcff]+)")


class Vocabulary:
    """The bytes of each token. Make one for each model and share it: it holds the cache of masks.

    `tokens[id]` is the token's bytes, or `None` for a special token. `special_tokens` maps names to ids, for
    grammars that refer to them. End tokens and named ones are special, whatever `tokens` holds for them.
    """

    def __init__(
        self,
        tokens: Iterable[bytes | None],
        eos_token_ids: Iterable[int],
        *,
        special_tokens: Mapping[str, int] | None = None,
    ) -> None:
        texts = _checked_tokens(tokens)
        ends = listed(eos_token_ids)
        self._eos_token_ids = tuple(dict.fromkeys(_checked_id(end, len(texts)) for end in ends))
        names = {str(name): _checked_id(i, len(texts)) for name, i in (special_tokens or {}).items()}
        for token_id in (*self._eos_token_ids, *names.values()):
            texts[token_id] = None
        self._tokens = tuple(texts)
        self._ids_by_name = names
        self._make_encoder: Callable[[], Encoder] | None = None
        self._adds_leading_space = False
        self._native = _core.Vocabulary(texts, names, cache.settings().mask_bytes)
        warm_up(self._native, len(texts))
        cache.track_vocabulary(self, self._native)

    @classmethod
    def from_pretrained(
        cls,
        name: str | os.PathLike[str],
        *,
        revision: str | None = None,
        eos_token_ids: Iterable[int] | None = None,
    ) -> Vocabulary:
        """From a model's name on the Hugging Face hub, its folder, or its tokenizer file in any format.

        The end tokens are those of its tokenizer and generation configs, unless `eos_token_ids` is given.
        """
        table = pretrained.read(os.fspath(name), revision, needs_end_tokens=eos_token_ids is None)
        return cls._from_table(table, eos_token_ids)

    @classmethod
    def from_tokenizer(cls, tokenizer: Any, *, eos_token_ids: Iterable[int] | None = None) -> Vocabulary:
        """From a loaded transformers, tokenizers, sentencepiece, tiktoken or mistral-common tokenizer.

        The end tokens are those of the tokenizer, its model's generation config and its chat template, unless
        `eos_token_ids` is given.
        """
        table = loaded.read(tokenizer)
        if eos_token_ids is None:
            with pretrained.malformed("the generation config beside the tokenizer"):
                table.eos_token_ids = end_tokens_of(tokenizer, table)
        return cls._from_table(table, eos_token_ids)

    @classmethod
    def from_tiktoken(
        cls,
        path: str | os.PathLike[str],
        *,
        eos_token_ids: Iterable[int],
        special_tokens: Mapping[str, int] | None = None,
        size: int | None = None,
        pattern: str = ranked.LLAMA_3_PATTERN,
    ) -> Vocabulary:
        """From a tiktoken file, which holds neither special tokens nor the `pattern` that splits text.

        Ids past the file's, up to `size`, are special. The pattern only affects `encode`.
        """
        source = Path(path).read_bytes()
        with pretrained.malformed(f"{path} as a tiktoken file"):
            table = ranked.read_tiktoken(source, pattern)
        for name, token_id in (special_tokens or {}).items():
            table.put_special(token_id, name)
        if size is not None and size != len(table.tokens):
            if size < len(table.tokens):
                raise ValueError(f"size is {size}, but there are {len(table.tokens)} tokens")
            table.put(size - 1, None)
        return cls._from_table(table, eos_token_ids)

    @classmethod
    def _from_table(cls, table: TokenTable, eos_token_ids: Iterable[int] | None) -> Vocabulary:
        if eos_token_ids is None and not table.eos_token_ids:
            raise ValueError("this tokenizer names no end token; pass eos_token_ids=[...]")
        ends = listed(table.eos_token_ids if eos_token_ids is None else eos_token_ids)
        for token_id in ends:
            if token_id >= len(table.tokens):
                table.put(token_id, None)
        vocab = cls(table.tokens, ends, special_tokens=table.special_tokens)
        vocab._make_encoder = table.make_encoder
        vocab._adds_leading_space = table.adds_leading_space
        return vocab

    @property
    def size(self) -> int:
        """The number of ids. A model's logits may be wider or narrower."""
        return len(self._tokens)

    @property
    def tokens(self) -> tuple[bytes | None, ...]:
        return self._tokens

    @property
    def eos_token_ids(self) -> tuple[int, ...]:
        return self._eos_token_ids

    @property
    def special_tokens(self) -> Mapping[str, int]:
        return MappingProxyType(self._ids_by_name)

    def encode(self, text: str | bytes) -> list[int]:
        """Tokens that decode to exactly `text`: no dummy space is added, and no token is special.

        They are the tokenizer's own choice where that is known and exact, and else the fewest.
        """
        data = text.encode() if isinstance(text, str) else bytes(memoryview(text))
        if self._encoder is not None:
            ids: list[int] = []
            for index, part in enumerate(_STRAY_BYTES.split(data.decode(errors="surrogateescape"))):
                if index % 2:
                    ids += self._native.tokenize(part.encode(errors="surrogateescape")) or ()
                elif part:
                    ids += self._encoder(part)
            # A tokenizer may normalise text, or answer with its unknown token.
            if all(i < self.size and self._tokens[i] for i in ids) and self.decode(ids) == data:
                return ids
        fewest = self._native.tokenize(data)
        if fewest is None:
            raise ValueError(f"no tokens of this vocabulary decode to {data[:60]!r}")
        return fewest

    def decode(self, token_ids: Iterable[int]) -> bytes:
        """The tokens' bytes, joined. Special tokens add nothing, and a leading space is kept."""
        return b"".join([self._tokens[_checked_id(i, len(self._tokens))] or b"" for i in token_ids])

    @cached_property
    def _encoder(self) -> Encoder | None:
        return self._make_encoder() if self._make_encoder else None

    def __reduce__(self) -> tuple[Any, ...]:
        rebuild = partial(type(self), special_tokens=self._ids_by_name)
        state = {"_make_encoder": self._make_encoder, "_adds_leading_space": self._adds_leading_space}
        return rebuild, (self._tokens, self._eos_token_ids), state

    def __repr__(self) -> str:
        return f"<Vocabulary of {self.size:,} tokens, eos_token_ids={list(self._eos_token_ids)}>"


def vocabulary_for_model(tokenizer: Any, configured_end_tokens: list[int]) -> Vocabulary:
    """As `Vocabulary.from_tokenizer`, for a model whose generation config is loaded already."""
    table = loaded.read(tokenizer)
    table.eos_token_ids = end_tokens_of(tokenizer, table, configured_end_tokens)
    return Vocabulary._from_table(table, None)


def vocabulary_for_logits(tokenizer: Any, width: int) -> Vocabulary:
    """A loaded tokenizer's vocabulary, with just the ids that a model has logits for.

    Many models pad their logits, and a few, such as Gemma 3 1B, have fewer than their tokenizer has tokens.
    """
    table = loaded.read(tokenizer)
    table.tokens = table.tokens[:width] + [None] * (width - len(table.tokens))
    table.special_tokens = {name: token for name, token in table.special_tokens.items() if token < width}
    table.eos_token_ids = [token for token in table.eos_token_ids if token < width]
    return Vocabulary._from_table(table, None)


def native_of(vocab: Vocabulary) -> _core.Vocabulary:
    """The native vocabulary. This is a function so that the class has only public members."""
    return vocab._native


def adds_leading_space(vocab: Vocabulary) -> bool:
    """Whether the tokenizer puts a space before a text's first word, which is no part of the text."""
    return vocab._adds_leading_space


def has_own_encoder(vocab: Vocabulary) -> bool:
    """Whether `encode` gives the tokenizer's own choice of tokens, and not merely the fewest."""
    return vocab._make_encoder is not None


def build_encoder(vocab: Vocabulary) -> None:
    """Build the tokenizer's encoder at start-up, so that the first `encode` does not take a second."""
    _ = vocab._encoder


def _checked_tokens(tokens: Iterable[bytes | None]) -> list[bytes | None]:
    texts = list(tokens)
    if not 0 < len(texts) <= MAX_SIZE:
        raise ValueError(f"a vocabulary has from 1 to {MAX_SIZE:,} tokens, not {len(texts):,}")
    if not set(map(type, texts)) <= {bytes, type(None)}:
        for token_id, text in enumerate(texts):
            if not isinstance(text, bytes | bytearray | None):
                raise TypeError(
                    f"tokens[{token_id}] must be bytes or None, not {type(text).__name__}; "
                    "to read a tokenizer, use Vocabulary.from_tokenizer"
                )
        texts = [None if text is None else bytes(text) for text in texts]
    return texts


def _checked_id(token_id: int, size: int) -> int:
    token_id = operator.index(token_id)
    if not 0 <= token_id < size:
        raise ValueError(f"token id {token_id} is outside the vocabulary, whose ids are 0 to {size - 1}")
    return token_id
