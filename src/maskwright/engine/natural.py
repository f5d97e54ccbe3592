"""Lets a model write in the tokens that it is used to: a matcher's `natural_spelling`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from itertools import islice
from typing import NamedTuple
from weakref import WeakKeyDictionary

from maskwright import _core
from maskwright.cache.compilation import Compilation
from maskwright.errors import LimitError
from maskwright.vocabulary.vocabulary import Vocabulary, adds_leading_space, has_own_encoder, native_of

# Each label is tokenized before the first mask. Among thousands, nearly every short token begins one anyway.
_MAX_LABELS = 256
_MAX_LABEL_LENGTH = 64
# A final mark may share a token with the quote that follows it, as in `."`.
_FINAL_MARKS = re.compile(r"(?<=\w)\W+\Z")


class Natural(NamedTuple):
    spaced: Compilation | None
    """The grammar with SentencePiece's dummy space allowed before it, if that is needed."""
    label_tokens: dict[tuple[int, ...], dict[int, int]]
    """As `_core.Matcher` takes them."""


_known: WeakKeyDictionary[Vocabulary, WeakKeyDictionary[Compilation, Natural]] = WeakKeyDictionary()


def natural_for(grammar: Compilation, vocab: Vocabulary) -> Natural:
    known = _known.get(vocab)
    if known is None:
        known = _known.setdefault(vocab, WeakKeyDictionary())
    natural = known.get(grammar)
    if natural is None:
        spaced = _after_space(grammar, vocab) if adds_leading_space(vocab) else None
        is_list = grammar.recipe.front_end.is_only_labels
        labels = list(islice(_labels(spaced if spaced and is_list else grammar), _MAX_LABELS))
        label_tokens = {}
        if has_own_encoder(vocab):
            for label in dict.fromkeys(labels):
                text = label if is_list else _FINAL_MARKS.sub("", label)
                label_tokens[tuple(map(ord, label))] = _tokens_by_offset(text, vocab)
        natural = known[grammar] = Natural(spaced, label_tokens)
    return natural


def _after_space(grammar: Compilation, vocab: Vocabulary) -> Compilation | None:
    """The grammar with an optional leading space. `None` if it can already start with a space."""
    if b" " in _core.next_bytes(_core.Matcher(grammar.program, native_of(vocab), (), None, (), None)):
        return None
    recipe, limits = grammar.recipe, grammar.limits
    # The space is optional, so it is left out if adding it would pass a limit.
    with suppress(LimitError):
        if recipe.front_end.is_only_labels:
            # As one list of words, the spaced labels are held to the tokenizer's own tokens too.
            labels = list(recipe.front_end.labels(recipe.source))
            spaced = Compilation("choice", [*labels, *(" " + label for label in labels)], {}, limits)
        else:
            space = Compilation("choice", ["", " "], {}, limits)
            # A copy, or this value of `_known` would keep its own key alive.
            spaced = Compilation("sequence", (space, copy(grammar)), {}, limits)
        spaced.load()
        return spaced
    return None


def _labels(grammar: Compilation) -> Iterator[str]:
    seen, pending = {grammar}, [grammar]
    while pending:
        each = pending.pop()
        labels = each.recipe.front_end.labels(each.recipe.source)
        yield from (label for label in labels if len(label) <= _MAX_LABEL_LENGTH)
        pending += [part for part in dict.fromkeys(each.parts) if part not in seen]
        seen.update(each.parts)


def _tokens_by_offset(text: str, vocab: Vocabulary) -> dict[int, int]:
    """The tokens of `text` that start between two characters, by how many characters come before them."""
    try:
        tokens = vocab.encode(text)
    except ValueError:  # The vocabulary has no tokens for it.
        return {}
    found, before = {}, b""
    for token in tokens:
        with suppress(UnicodeDecodeError):
            found[len(before.decode())] = token
        before += vocab.tokens[token] or b""
    return found
