"""Says in words what may come next."""

from __future__ import annotations

import numpy as np

from maskwright import _core
from maskwright.explain.output import ReplayableOutput

END = "the end of the output"
_WHITESPACE = frozenset(b" \t\n\r")
_PRINTABLE = frozenset(range(0x20, 0x7F))
_CLASSES = (
    ("a digit", frozenset(b"0123456789")),
    ("a-z", frozenset(range(ord("a"), ord("z") + 1))),
    ("A-Z", frozenset(range(ord("A"), ord("Z") + 1))),
)
_MOST_LISTED = 12
_LONGEST_TEXT = 40


def expected(matcher: _core.Matcher, output: ReplayableOutput) -> tuple[str, ...]:
    allowed = set(_core.next_bytes(matcher))
    found = _describe(matcher, allowed) if allowed else _whole_tokens(matcher, output)
    for name, token in output.special_tokens.items():
        if token not in output.end_ids and matcher.validate([token]):
            found.append(f"the special token {name}")
    if len(found) > 2 * _MOST_LISTED:
        found[2 * _MOST_LISTED :] = ["..."]
    if matcher.is_complete:
        found.append(END)
    return tuple(found)


def _whole_tokens(matcher: _core.Matcher, output: ReplayableOutput) -> list[str]:
    """Where no byte may follow, the grammar may still refer to tokens."""
    mask = np.zeros((1, (len(output.tokens) + 31) // 32), "<i4")
    matcher.fill_bitmask(mask)
    ids = np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little")).tolist()
    ids = [token for token in ids if output.tokens[token] and token not in output.end_ids]
    if len(ids) > _MOST_LISTED:
        return [f"one of {len(ids):,} whole tokens"]
    return [f"the token {output.bytes_of(token).decode(errors='backslashreplace')!r}" for token in ids]


def _describe(matcher: _core.Matcher, allowed: set[int]) -> list[str]:
    if min(allowed) >= 0x80 and max(allowed) < 0xC0:
        return ["the rest of the character"]
    missing = _PRINTABLE - allowed
    if len(missing) <= _MOST_LISTED:
        kind = "any character" if max(allowed) >= 0x80 else "any ASCII character"
        kind += "" if allowed.issuperset(range(0x20)) else " that is printable"
        return [kind + (f" but {' '.join(repr(chr(byte)) for byte in sorted(missing))}" if missing else "")]

    found = []
    for name, members in (*_CLASSES, ("whitespace", _WHITESPACE)):
        if members <= allowed:
            found.append(name)
            allowed = allowed - members
    if len(allowed) <= _MOST_LISTED:
        texts = [text for byte in sorted(allowed) for text in _texts(matcher, bytes([byte]), len(allowed))]
        return list(dict.fromkeys(texts + found))
    narrow = sorted(byte for byte in allowed if byte < 0x80)
    return _ranges(narrow) + found + (["a non-ASCII character"] if len(narrow) < len(allowed) else [])


def _texts(matcher: _core.Matcher, start: bytes, rivals: int) -> list[str]:
    """`start` and the text that it forces, split further while the choices are few."""
    ahead = _core.Matcher(matcher)
    if not ahead.accept_bytes(start):
        return []
    forced = ahead.forced_bytes()[:_LONGEST_TEXT]
    ahead.accept_bytes(forced)
    text = start + forced
    whole = text.decode(errors="ignore")
    following = _core.next_bytes(ahead)
    # A lone quote or half a character says little, whereas the words that it can open say it all.
    if (text == b'"' or not whole) and 0 < len(following) * rivals <= 2 * _MOST_LISTED and len(text) < 4:
        rivals *= len(following)
        return [word for byte in following for word in _texts(matcher, text + bytes([byte]), rivals)]
    return [repr(whole) if whole else "a non-ASCII character"]


def _ranges(codes: list[int]) -> list[str]:
    runs: list[list[int]] = []
    for code in codes:
        if runs and runs[-1][1] == code - 1:
            runs[-1][1] = code
        else:
            runs.append([code, code])
    return [repr(chr(low)) if low == high else f"{chr(low)!r} to {chr(high)!r}" for low, high in runs]
