"""An output so far, which can be replayed through any program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from maskwright import _core

_BYTE_TOKENS = [*(bytes([byte]) for byte in range(256)), None]


@dataclass
class ReplayableOutput:
    vocabulary: _core.Vocabulary
    tokens: Sequence[bytes | None]
    special_tokens: Mapping[str, int]
    end_ids: Sequence[int]
    steps: list[int | bytes] = field(default_factory=list)

    @classmethod
    def of_bytes(cls) -> ReplayableOutput:
        """An empty output in a vocabulary of single bytes, for texts that come without one."""
        return cls(_byte_vocabulary(), _BYTE_TOKENS, {}, [256])

    def bytes_of(self, step: int | bytes) -> bytes:
        """A step's bytes. A special token stands as its name."""
        if isinstance(step, bytes):
            return step
        data = self.tokens[step] if 0 <= step < len(self.tokens) else None
        if data is not None:
            return data
        name = next((name for name, token in self.special_tokens.items() if token == step), f"<[{step}]>")
        return name.encode(errors="replace")

    def text(self, first_step: int = 0) -> bytes:
        return b"".join(map(self.bytes_of, self.steps[first_step:]))

    def replay(self, program: _core.Program) -> _core.Matcher | None:
        """A matcher with no budget and no bans, after these steps."""
        matcher = _core.Matcher(program, self.vocabulary, self.end_ids, None, [], None)
        for step in self.steps:
            if not (matcher.accept_bytes(step) if isinstance(step, bytes) else matcher.accept(step)):
                return None
        return matcher


@cache
def _byte_vocabulary() -> _core.Vocabulary:
    return _core.Vocabulary(_BYTE_TOKENS, {}, 2**20)
