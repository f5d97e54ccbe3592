"""Stop strings that never cut a match short: one ends an output only after a whole match.

A `Transcript` keeps a matcher in step with the text. To judge a stop string it takes back the few tokens that
hold it, and never matches the text again, so the work is linear in the output. Since it follows tokens and
not only their text, it also serves grammars that refer to tokens.
"""

from __future__ import annotations

import contextlib
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from maskwright.engine.matcher import Matcher
from maskwright.errors import LimitError


class StopHit(NamedTuple):
    """The stop string `string`, found in the text from byte `start` to byte `end`."""

    end: int
    start: int
    string: str
    follows_match: bool = False
    """The output may end at it, because the text that would be kept is a whole match."""


class Transcript:
    """An output's tokens, its text and its matcher, kept in step. Without a matcher the text is free."""

    def __init__(self, matcher: Matcher | None, stop: Iterable[str]) -> None:
        self.matcher = matcher
        self.tokens: list[int] = []
        self.text = bytearray()
        self.offsets = [0]
        """Where each token starts in the text, and then where the text ends."""
        self._stops = {_encode(string): string for string in stop}
        self._longest_stop = max(map(len, self._stops), default=0)

    def append(self, token: int, text: bytes) -> bool:
        """Go on by a token. If the matcher refuses it, nothing changes and the result is `False`."""
        if self.matcher is not None and not self.matcher.accept(token):
            return False
        self.tokens.append(token)
        self.text += text
        self.offsets.append(len(self.text))
        return True

    def rewind(self, length: int) -> None:
        """Keep only that many tokens."""
        if self.matcher is not None:
            self.matcher.rollback(len(self.tokens) - length)
        del self.tokens[length:], self.offsets[length + 1 :], self.text[self.offsets[-1] :]

    def first_stop(
        self, after: int, addition: bytes = b"", *, keep: bool = False, inside_match: bool = False
    ) -> StopHit | None:
        """The first stop string that ends the output, of those that end past byte `after`.

        `addition` is text that would come next. With `keep`, the stop string stays in the output and must
        match too. With `inside_match`, a stop string that does not follow a whole match is returned as well.
        """
        for hit in self._stop_hits(after, addition):
            with contextlib.suppress(LimitError):
                if self._is_match(hit.end if keep else hit.start, addition):
                    return hit._replace(follows_match=True)
            if inside_match:
                return hit
        return None

    def _stop_hits(self, after: int, addition: bytes = b"") -> list[StopHit]:
        """The stop strings that end past byte `after` of the text with `addition`, the first to end first."""
        if not self._stops:
            return []
        base = max(0, after - self._longest_stop + 1)
        window, hits = self.text[base:] + addition, []
        for stop, string in self._stops.items():
            start = window.find(stop, max(0, after - base - len(stop) + 1))
            while start >= 0:
                hits.append(StopHit(base + start + len(stop), base + start, string))
                start = window.find(stop, start + 1)
        return sorted(hits)

    def _is_match(self, length: int, addition: bytes = b"") -> bool:
        """Whether the first `length` bytes of the text with `addition` are a whole match."""
        if self.matcher is None:
            return True
        kept = bisect_right(self.offsets, length) - 1
        start = self.offsets[kept]
        matcher = self.matcher.fork()
        matcher.rollback(len(self.tokens) - kept)
        rest = bytes(self.text[start:length]) + addition[: max(0, length - len(self.text))]
        return matcher.accept_bytes(rest) and matcher.is_complete

    def text_before(self, position: int) -> bytes:
        """The text of that many tokens, less an ending that could turn into a stop string."""
        text = bytes(self.text[: self.offsets[position]])
        for start in range(max(0, len(text) - self._longest_stop), len(text)):
            if any(stop.startswith(text[start:]) for stop in self._stops):
                return text[:start]
        return text


class StopFollower:
    """Finds the stop string that ends one output, in a host that decodes the text itself.

    `matcher` is a fresh one, which the follower keeps. The match starts after `reasoning_end`. That is empty
    if the model does not reason, and `None` if it does but the end cannot be seen.
    """

    def __init__(self, strings: Iterable[str], matcher: Matcher, reasoning_end: str | None = "") -> None:
        self._transcript = Transcript(matcher, strings)
        self._token_texts = matcher.vocab.tokens
        self._is_following = reasoning_end is not None
        self._awaited = reasoning_end or ""
        self._awaited_token = matcher.vocab.special_tokens.get(self._awaited)
        self._reasoning_tail = ""
        # The tokens whose text the host holds back, because they end inside a character.
        self._held: list[int] = []
        # The characters that came once the matcher could not follow. No stop string among them counts.
        self._unfollowed = 0

    def add(self, token: int, piece: str) -> None:
        """Follow one token. `piece` is the text that the host shows for it, which may be none."""
        if self._awaited:
            self._watch_reasoning(token, piece)
            return
        if self._is_following:
            self._held.append(token)
            has_text = 0 <= token < len(self._token_texts) and self._token_texts[token]
            if piece or (len(self._held) == 1 and not has_text):
                self._is_following = self._append_held(_encode(piece))
        if not self._is_following:
            self._unfollowed += len(piece)

    def find(self, new_characters: int, *, include: bool) -> tuple[str, int] | None:
        """The first stop string that counts and ends within the last `new_characters` of the host's text.

        With it comes the number of characters to drop from the end. `include` keeps the stop string itself.
        """
        transcript, text = self._transcript, self._transcript.text
        new_characters -= self._unfollowed
        if new_characters <= 0:
            return None
        # A character has at most four bytes, so the new ones are among these.
        tail = _decode(text[-4 * new_characters :])[-new_characters:]
        hit = transcript.first_stop(len(text) - len(_encode(tail)), keep=include)
        if hit is None:
            return None
        return hit.string, len(_decode(text[hit.end if include else hit.start :])) + self._unfollowed

    def _watch_reasoning(self, token: int, piece: str) -> None:
        """As in the engine, the match starts with the token after the one that ends reasoning."""
        seen = self._reasoning_tail + piece
        self._reasoning_tail = seen[-len(self._awaited) :]
        if token == self._awaited_token or self._awaited in seen:
            self._awaited = ""

    def _append_held(self, text: bytes) -> bool:
        """The first token gets all the text, so that a cut within it goes back to before them all."""
        transcript, (first, *others) = self._transcript, self._held
        self._held, length = [], len(transcript.tokens)
        with contextlib.suppress(LimitError):
            if transcript.append(first, text) and all(transcript.append(each, b"") for each in others):
                return True
        transcript.rewind(length)
        return False


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _decode(data: bytearray) -> str:
    """Drops the part of a character with which `data` may start."""
    return data.decode(errors="ignore")
