"""Finds out what kind of refusal it is, and where."""

from __future__ import annotations

import codecs
import operator
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from maskwright import _core
from maskwright.cache.compilation import Compilation, HasCompilation, compilation_of
from maskwright.errors import GrammarError, printable
from maskwright.explain.expected import expected
from maskwright.explain.output import ReplayableOutput
from maskwright.explain.source import locate
from maskwright.explain.violation import Reason, Violation
from maskwright.vocabulary.vocabulary import Vocabulary, native_of

_SHOWN_AFTER = 80
_FINISHED = "the output has already ended; roll back to go on"


class Setup(NamedTuple):
    """What a matcher was made with."""

    grammar: Compilation
    vocab: Vocabulary
    eos_token_ids: Sequence[int]
    banned: Collection[int]
    allowed: Collection[int] | None


def explain(matcher: _core.Matcher, setup: Setup, token_or_text: int | str | bytes) -> Violation | None:
    """Why a token or a text cannot come next, or `None` if it can. The matcher does not change."""
    if isinstance(token_or_text, (str, bytes, bytearray, memoryview)):
        data = _encode(token_or_text)
        if _core.Matcher(matcher).accept_bytes(data):
            return None
        if matcher.is_finished:
            return _violation("finished", _FINISHED, _output_of(matcher, setup), data)
        return _mismatch(setup.grammar, _core.Matcher(matcher), _output_of(matcher, setup), data)

    if isinstance(token_or_text, bool) or not hasattr(token_or_text, "__index__"):
        raise TypeError(f"expected a token id, a str or bytes, not {type(token_or_text).__name__}")
    token = operator.index(token_or_text)
    known = 0 <= token < setup.vocab.size or token in setup.eos_token_ids
    if known and matcher.validate([token]):
        return None
    output = _output_of(matcher, setup)
    if not known:
        shown = token if token.bit_length() <= 64 else "of that id"
        message = f"there is no token {shown}: the vocabulary's ids are 0 to {setup.vocab.size - 1}"
        unknown = _violation("unknown_token", message, output, b"", matcher)
        return replace(unknown, token_id=token if shown == token else None)
    text = output.bytes_of(token).decode(errors="backslashreplace")
    return replace(_refused_token(matcher, setup, output, token), token_id=token, token_text=text)


def explain_text(grammar: HasCompilation, text: str | bytes) -> Violation | None:
    """Why `text` is not a whole match of `grammar`, or `None` if it is. It needs no vocabulary."""
    if not isinstance(text, (str, bytes, bytearray, memoryview)):
        raise TypeError(f"expected str or bytes, not {type(text).__name__}")
    data = _encode(text)
    compilation = compilation_of(grammar)
    if compilation.program.matches(data):
        return None
    output = ReplayableOutput.of_bytes()
    try:
        matcher = _core.Matcher(compilation.program, output.vocabulary, output.end_ids, None, [], None)
    except GrammarError as error:
        if type(error) is not GrammarError:
            raise
        message = "the text does not match; the grammar refers to tokens, so only a Matcher can say where"
        return _violation("mismatch", message, output, data)
    if not matcher.accept_bytes(data):
        return _mismatch(compilation, matcher, output, data)
    output.steps.append(data)
    return _incomplete(compilation, matcher, output, "the text ends too early", b"")


def _refused_token(matcher: _core.Matcher, setup: Setup, output: ReplayableOutput, token: int) -> Violation:
    data = output.bytes_of(token)
    if matcher.is_finished:
        return _violation("finished", _FINISHED, output, data)
    if token in setup.banned:
        return _violation("banned_token", "the token is in `banned_token_ids`", output, data, matcher)
    if setup.allowed is not None and token not in setup.allowed:
        return _violation("banned_token", "the token is not in `allowed_token_ids`", output, data, matcher)

    if matcher.tokens_left is not None or setup.banned or setup.allowed is not None:
        unbound = output.replay(setup.grammar.program)
        if unbound is not None and unbound.accept(token):
            if matcher.tokens_left is None:
                message = "every way to go on after this token needs a token that is banned"
                return _violation("banned_token", message, output, data)
            message = (
                "the grammar allows this token, but after it the output could not be finished within "
                f"`max_tokens` ({matcher.tokens_left} left, the end token included)"
            )
            return _violation("budget", message, output, data)

    if token in setup.eos_token_ids:
        return _incomplete(setup.grammar, matcher, output, "the end token comes too early", data)
    if not setup.vocab.tokens[token]:
        message = (
            f"the special token {printable(data.decode())} is not allowed here, and never counts as text"
        )
        return _violation("special_token", message if data else "the token is empty", output, data, matcher)
    if _core.valid_length(matcher, data) == len(data):
        message = "the grammar allows this text here, but not as this token"
        return _violation("mismatch", message, output, data, matcher)
    return _mismatch(setup.grammar, _core.Matcher(matcher), output, data)


def _mismatch(
    grammar: Compilation, matcher: _core.Matcher, output: ReplayableOutput, data: bytes
) -> Violation:
    """`data` does not fit after `output`, which is where `matcher` stands. Both are advanced."""
    length = min(_core.valid_length(matcher, data), max(len(data) - 1, 0))
    if length:
        matcher.accept_bytes(data[:length])
        output.steps.append(data[:length])
    rest = data[length:]
    found = _violation("mismatch", "", output, rest, matcher)
    found = replace(found, byte=rest[0] if rest else None)
    if not _is_utf8(output.text(), rest[:1]):
        return replace(found, message=f"the byte {rest[0]:#04x} is not valid UTF-8 here")
    char = found.text_after[:1]
    shown = f"the character that starts with {rest[0]:#04x}" if char == "\ufffd" else repr(char)
    message = f"unexpected {shown}" if char != "\ufffd" else f"{shown} is not allowed here"
    if matcher.is_complete and len(found.expected) == 1:
        message = f"{shown} follows a complete match"
    return replace(found, **{"message": message, **locate(grammar, output, rest, matcher)})


def _incomplete(
    grammar: Compilation, matcher: _core.Matcher, output: ReplayableOutput, lead: str, data: bytes
) -> Violation:
    place: dict[str, Any] = locate(grammar, output, b"", matcher)
    detail = place.pop("message", None)
    return replace(
        _violation("incomplete", f"{lead}: {detail}" if detail else lead, output, data, matcher), **place
    )


def _violation(
    reason: Reason,
    message: str,
    output: ReplayableOutput,
    refused: bytes,
    matcher: _core.Matcher | None = None,
) -> Violation:
    before = output.text()
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    return Violation(
        reason=reason,
        message=message,
        offset=len(before),
        text_before=decoder.decode(before),
        text_after=decoder.decode(refused[: 4 * _SHOWN_AFTER], final=True)[:_SHOWN_AFTER],
        expected=() if matcher is None else expected(matcher, output),
    )


def _is_utf8(before: bytes, byte: bytes) -> bool:
    """Whether `byte` can follow `before` in UTF-8."""
    lenient = codecs.getincrementaldecoder("utf-8")("ignore")
    lenient.decode(before[-3:])
    tail = lenient.getstate()[0] + byte
    try:
        codecs.getincrementaldecoder("utf-8")().decode(tail)
    except UnicodeDecodeError:
        return False
    # The decoder lets the start of a surrogate pass.
    return not (tail[:1] == b"\xed" and tail[1:2] >= b"\xa0")


def _output_of(matcher: _core.Matcher, setup: Setup) -> ReplayableOutput:
    vocab = setup.vocab
    return ReplayableOutput(
        native_of(vocab), vocab.tokens, vocab.special_tokens, setup.eos_token_ids, _core.history(matcher)
    )


def _encode(text: str | bytes | bytearray | memoryview) -> bytes:
    return text.encode("utf-8", "surrogatepass") if isinstance(text, str) else bytes(text)
