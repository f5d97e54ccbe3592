"""How sure a server's model was of each value of its reply.

`maskwright serve` says so itself. vLLM and SGLang give each token's log probability after the mask, which
hides what the model wanted instead. A value that the mask has bent then looks surer than it does locally.
"""

from __future__ import annotations

import functools
import math
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from types import SimpleNamespace
from typing import Any

from maskwright import _core
from maskwright.decoding.fields import Document
from maskwright.decoding.output import Output
from maskwright.decoding.remote.connection import Json
from maskwright.decoding.remote.replies import Reply
from maskwright.decoding.scores import TokenScore
from maskwright.decoding.values import Certainty, leaves_of, values_of
from maskwright.engine.grammar import Grammar
from maskwright.engine.matcher import Matcher
from maskwright.frontends.json_scanner import scan
from maskwright.frontends.json_schema.source import pointer_of
from maskwright.vocabulary import Vocabulary

UNKNOWN = Certainty(math.nan)
"""No comparison holds for it, so such a value is neither doubted nor dropped."""
# Where this many bytes may come next, the text is free. Numbers, dates and labels allow fewer.
_FREE_BYTES = 40
_END = 0


@functools.cache
def byte_vocabulary() -> Vocabulary:
    """For matching text, since the model's own vocabulary is on the server."""
    return Vocabulary([*(bytes([byte]) for byte in range(256)), None], eos_token_ids=[256])


def document_of(reply: Reply, grammar: Grammar, *, is_json: bool) -> Document:
    """`grammar` matches the reply's text."""
    text = reply.text
    leaves = list(leaves_of(scan(text))) if is_json else []
    pointers = [pointer_of(leaf.path) for leaf in leaves] if is_json else [""]
    certainties = [UNKNOWN] * len(pointers)
    if (fields := reply.ending.get("fields")) and fields.keys() >= set(pointers):
        certainties = [Certainty(fields[each]["probability"], fields[each]["overrode"]) for each in pointers]
    elif output := _output_of(reply):
        certainties = [value.certainty() for value in values_of(output, is_json=is_json)]
    spans = [(leaf.start, leaf.end) for leaf in leaves] if is_json else [(0, len(text))]
    certainties = [
        each._replace(is_free_text=each.is_free_text or is_free)
        for each, is_free in zip(certainties, _are_free(text, spans, grammar), strict=True)
    ]
    return Document.of(text, certainties, is_json=is_json)


def _are_free(text: str, spans: list[Any], grammar: Grammar) -> Iterator[bool]:
    matcher, done = Matcher(grammar, byte_vocabulary(), natural_spelling=False), 0
    for start, end in spans:
        matcher.accept_bytes(text[done:start].encode())
        done, is_free = start, False
        while done < end and not is_free:
            is_free = len(_core.next_bytes(matcher)) >= _FREE_BYTES
            matcher.accept_bytes(text[done].encode())
            done += 1
        yield is_free


def _output_of(reply: Reply) -> Output | None:
    """The reply as the decoder would hold it, in a vocabulary of just the tokens that it names.

    The log probabilities also cover a thought and the end token. `None` if they do not spell the text.
    """
    entries, data = reply.logprobs, reply.text.encode()
    pieces = list(map(_bytes_of, entries))
    offsets = list(accumulate(map(len, pieces), initial=0))
    # The text may also be part of the end token's name, as "end" is of <|im_end|>.
    joined = b"".join(pieces)
    start = joined.rfind(data, 0, offsets[-2]) if len(pieces) > 1 else -1
    start = len(joined) - len(data) if joined.endswith(data) else start
    # vLLM can be set to send logits in this field.
    if start < 0 or not data or any(not entry["logprob"] <= 1e-3 for entry in entries):
        return None
    tokens: list[bytes | None] = [None]
    vocab: Any = SimpleNamespace(tokens=tokens, eos_token_ids=(_END,), size=math.inf)
    output = Output(vocab, None, ())

    def numbered(piece: bytes) -> int:
        tokens.append(piece)
        return len(tokens) - 1

    end = start + len(data)
    for index in range(bisect_right(offsets, start) - 1, len(entries)):
        entry, piece = entries[index], pieces[index]
        others = list(entry.get("top_logprobs") or ())
        # Tokens that hold part of a character have no bytes on vLLM, so only one of those is this token.
        own = next((each for each in others if _bytes_of(each) == piece), None)
        rivals = {numbered(_bytes_of(each)): math.exp(each["logprob"]) for each in others if each is not own}
        score = TokenScore(math.exp(entry["logprob"]), 1.0, None, False, rivals)
        if offsets[index] >= end:
            output.push(_END, score)
            break
        output.push(numbered(joined[max(offsets[index], start) : min(offsets[index + 1], end)]), score)
    return output


def _bytes_of(entry: Json) -> bytes:
    return str(entry["token"]).encode() if entry.get("bytes") is None else bytes(entry["bytes"])
