"""Ends a thought that is part of the grammar, by forcing its end marker at a deadline."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from maskwright.engine.matcher import Matcher
from maskwright.vocabulary import Vocabulary

# The marker has to wait while the thought is inside a character, or while its start marker is being written.
_LONGEST_WAIT = 32


class ThoughtMarkers(NamedTuple):
    start: str
    """What the output begins with if the model thinks. Empty if the prompt has opened the thought."""
    end: str
    other_ends: tuple[str, ...] = ()
    """Texts that end the thought too, such as the start of a tool call."""


HARMONY_THOUGHT = ThoughtMarkers("<|channel|>analysis<|message|>", "<|end|>")
"""gpt-oss thinks in a message of its own, which hosts write into the constraint."""


class ThoughtLimit:
    """From `deadline` tokens on, an open thought may only end. It keeps no state, so rewinds need no care."""

    def __init__(self, markers: ThoughtMarkers, deadline: int, vocab: Vocabulary) -> None:
        self._markers = markers
        self._deadline = deadline
        self._vocab = vocab
        self._end = marker_tokens(markers.end, vocab)

    def may_force(self, position: int) -> bool:
        return 0 <= position - self._deadline < _LONGEST_WAIT + len(self._end)

    def forced_token(self, output: Sequence[int], matcher: Matcher) -> int | None:
        """The one token that may follow `output`, which the matcher has accepted, or `None` for any."""
        if not (self.may_force(len(output)) and self._has_started(output)) or self._has_ended(output):
            return None
        tail, end = list(output[-len(self._end) :]), self._end
        written = next(
            count for count in reversed(range(len(end))) if not count or tail[-count:] == end[:count]
        )
        return end[written] if matcher.validate(end[written:]) == len(end) - written else None

    def was_reached(self, output: Sequence[int]) -> bool:
        """Whether the output had a thought that had not ended by the deadline."""
        is_past = len(output) > self._deadline
        return is_past and self._has_started(output) and not self._has_ended(output[: self._deadline])

    def _has_started(self, output: Sequence[int]) -> bool:
        start = self._markers.start.encode()
        return self._text_of(output[: len(start)]).startswith(start)

    def _has_ended(self, output: Sequence[int]) -> bool:
        text = self._text_of(output)
        return any(end.encode() in text for end in (self._markers.end, *self._markers.other_ends))

    def _text_of(self, output: Sequence[int]) -> bytes:
        names = {token: name.encode() for name, token in self._vocab.special_tokens.items()}
        texts = self._vocab.tokens
        return b"".join(texts[token] or names.get(token, b"") for token in output)


def marker_tokens(marker: str, vocab: Vocabulary) -> list[int]:
    """The tokens of a marker, in which each name of a special token stands for that token."""
    names = sorted((name for name in vocab.special_tokens if name and name in marker), key=len, reverse=True)
    parts = re.split(f"({'|'.join(map(re.escape, names))})", marker) if names else [marker]
    return [
        token
        for index, part in enumerate(parts)
        for token in ([vocab.special_tokens[part]] if index % 2 else vocab.encode(part))
    ]
