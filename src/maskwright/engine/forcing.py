"""The text that must come next, as the tokens that a model would expect to see."""

from __future__ import annotations

import codecs
from itertools import accumulate

from maskwright import _core
from maskwright.vocabulary.vocabulary import Vocabulary, native_of

# Tokenizers split at words before they merge, so text further off than this has no effect in practice.
_REACH = 32
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


def forced_tokens(matcher: _core.Matcher, vocab: Vocabulary) -> list[int]:
    """The natural tokenization of the forced text, as far as nothing that may follow could change it."""
    forced = matcher.forced_bytes()
    if not forced:
        return []
    tokens = _tokenize_after(vocab, _preceding_text(matcher, vocab), forced)
    settled = _settled_length(matcher, vocab, forced)
    ends = accumulate(len(vocab.tokens[token] or b"") for token in tokens)
    tokens = [token for token, end in zip(tokens, ends, strict=True) if end <= settled]
    # A ban or the budget may rule out the tokenizer's own tokens.
    return tokens[: matcher.validate(tokens)]


def _preceding_text(matcher: _core.Matcher, vocab: Vocabulary) -> bytes:
    text = b""
    for step in reversed(_core.history(matcher)):
        piece = step if isinstance(step, bytes) else vocab.tokens[step]
        if piece is None or len(text) >= _REACH:
            break
        text = piece[-_REACH:] + text
    return text.lstrip(_CONTINUATION_BYTES)


def _tokenize_after(vocab: Vocabulary, context: bytes, forced: bytes) -> list[int]:
    """Tokens that make up `forced`, or all but its last, unfinished character."""
    tokens = _natural_tokens(vocab, context + forced)
    starts = list(accumulate((len(vocab.tokens[token] or b"") for token in tokens), initial=0))
    if tokens and len(context) in starts:
        return tokens[starts.index(len(context)) :]
    # The output so far ends inside a natural token, so the forced text starts afresh.
    rest = forced.lstrip(_CONTINUATION_BYTES)
    character_end = native_of(vocab).tokenize(forced[: len(forced) - len(rest)])
    return [] if character_end is None else character_end + _natural_tokens(vocab, rest)


def _natural_tokens(vocab: Vocabulary, text: bytes) -> list[int]:
    try:
        return vocab.encode(codecs.getincrementaldecoder("utf-8")().decode(text))
    except ValueError:  # The vocabulary has no tokens for it.
        return []


def _settled_length(matcher: _core.Matcher, vocab: Vocabulary, forced: bytes) -> int:
    """Where the first token could start that runs from the forced text on into what follows."""
    after = _core.Matcher(matcher)
    after.accept_bytes(forced)
    next_bytes = [bytes([byte]) for byte in _core.next_bytes(after)]
    native = native_of(vocab)

    def begins_token(text: bytes) -> bool:
        return native.can_extend(text) or len(native.tokenize(text) or ()) == 1

    for start in range(max(0, len(forced) - _REACH), len(forced)):
        tail = forced[start:]
        if native.can_extend(tail) and any(begins_token(tail + byte) for byte in next_bytes):
            return start
    # Tokenizers split the last space off a run of them when a word follows, even if it joins no token.
    return len(forced) - 1 if next_bytes and forced.endswith(b"  ") else len(forced)
