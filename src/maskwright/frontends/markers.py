"""Fixed text that may name special tokens, and the free text that stops at it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from maskwright.ir.combine import either, holding
from maskwright.ir.nodes import ANY_TEXT, Alt, IfSpecial, Meet, Node, Repeat, Seq, Token, Words, literal
from maskwright.limits import Work

# A front end has no vocabulary, so it marks what could be a special token and the core decides.
_MARKER = re.compile(
    r"(<[|｜][^<>\n]{1,80}[|｜]>"  # <|channel|>
    r"|<[^<>\s=]{1,80}>"  # </think>
    r"|\[/?[A-Za-z][A-Za-z0-9_]{0,80}\]"  # [TOOL_CALLS]
    r"|｜[^｜<>\s]{1,80}｜)"  # ｜DSML｜
)
_FACTORED_PIECES = 12


def pieces(text: str) -> list[str]:
    """`text`, cut around everything that looks like the name of a special token."""
    return [piece for piece in _MARKER.split(text) if piece]


def cost(text: str) -> int:
    """The `Work` of writing `text` as fixed text."""
    return len(text) // 4 + 16 * (text.count("<") + text.count("[") + text.count("｜"))


def fixed_text(text: str) -> Node:
    """`text`, in which the name of one of the vocabulary's special tokens stands for that token."""
    parts = [_piece(piece) for piece in pieces(text)]
    return parts[0] if len(parts) == 1 else Seq(parts)


def marker(text: str) -> Node:
    """Like `fixed_text`, but all of `text` may be a special token's name, whatever it looks like."""
    as_text = fixed_text(text)
    return as_text if isinstance(as_text, IfSpecial) else IfSpecial(text, Token((text,)), as_text)


def with_markers(node: Node, work: Work, sign: str = "<|") -> Node:
    """A regular expression's node, with each literal run that holds `sign` read as fixed text."""
    work.spend(2)
    if isinstance(node, Words) and any(sign in text for text in node.texts):
        work.spend(sum(map(cost, node.texts)))
        return either([fixed_text(text) for text in node.texts])
    if isinstance(node, (Seq, Alt)):
        return type(node)([with_markers(item, work, sign) for item in node.items])
    if isinstance(node, Repeat):
        return Repeat(with_markers(node.body, work, sign), node.low, node.high)
    return node


def _piece(piece: str) -> Node:
    if not _MARKER.fullmatch(piece):
        return literal(piece)
    inside = piece[1:-1]
    as_text = literal(piece)
    if piece[0] == "<" and _MARKER.search(inside):
        as_text = Seq((literal("<"), fixed_text(inside), literal(">")))
    return IfSpecial(piece, Token((piece,)), as_text)


def one_of(branches: Iterable[tuple[str, Node]]) -> Node:
    """Any one of these fixed texts and then its node. Shared beginnings are written once."""
    return _factor([(pieces(text), node) for text, node in branches], 0)


def _factor(branches: list[tuple[list[str], Node]], depth: int) -> Node:
    if len(branches) == 1 or depth == _FACTORED_PIECES:
        return either([Seq([*map(_piece, parts[depth:]), node]) for parts, node in branches])
    options = [node for parts, node in branches if len(parts) == depth]
    by_piece: dict[str, list[tuple[list[str], Node]]] = {}
    for branch in branches:
        if len(branch[0]) > depth:
            by_piece.setdefault(branch[0][depth], []).append(branch)
    texts: dict[str, list[tuple[str, Node]]] = {}
    for piece, group in by_piece.items():
        rest = _factor(group, depth + 1)
        if _MARKER.fullmatch(piece):
            options.append(Seq((_piece(piece), rest)))
        else:
            texts.setdefault(piece[0], []).append((piece, rest))
    for alike in texts.values():
        shared = alike[0][0][: shared_length([piece for piece, _ in alike])]
        tails = [
            rest if piece == shared else Seq((literal(piece[len(shared) :]), rest)) for piece, rest in alike
        ]
        options.append(Seq((literal(shared), either(tails))))
    return either(options)


def shared_length(items: Sequence[str] | Sequence[list[int]]) -> int:
    """The length of the beginning that all of `items` have in common."""
    first, last = min(items), max(items)
    return next((index for index, item in enumerate(first) if item != last[index]), len(first))


def text_without(stops: Sequence[str]) -> Node:
    return Meet((), (holding(Words(sorted(set(stops)))),)) if stops else ANY_TEXT


def overlaps(stops: Sequence[str], following: str, work: Work) -> tuple[str, ...]:
    """The endings of free text that would complete one of `stops` together with a start of `following`."""
    found = set()
    work.spend(len(stops))
    for stop in stops:
        cut = stop.find(following[:1], 1)
        while 0 < cut < len(stop):
            work.spend(1 + len(stop) // 16)
            if following.startswith(stop[cut:]):
                found.add(stop[:cut])
            cut = stop.find(following[:1], cut + 1)
    return tuple(sorted(found))


def not_ending_in(text: Node, endings: Sequence[str]) -> Node:
    return Meet((text,), (Seq((ANY_TEXT, Words(endings))),)) if endings else text
