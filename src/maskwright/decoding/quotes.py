"""Holds the quotes in a finished answer to the user's text.

A mask could do that alone, but a model that has nothing to quote then quotes something else. So the model
first writes what it likes. A quote that is not in the text is then left out, where the schema allows that.
"""

from __future__ import annotations

import json
from collections.abc import Iterator

from maskwright.decoding.fields import Document, span_in
from maskwright.decoding.values import DOUBTFUL, Certainty, leaves_of
from maskwright.engine.grammar import Grammar
from maskwright.engine.matcher import Matcher
from maskwright.engine.quotes import quoted_text
from maskwright.frontends.json_scanner import Value, scan
from maskwright.vocabulary import Vocabulary

# A noncharacter, so that no text has a reason to hold it.
_IN_NO_TEXT = '"\uffff'


class QuoteChecker:
    """`loose` is the schema's grammar with any string for a quote, and `strict` holds quotes to a text."""

    def __init__(self, loose: Grammar, strict: Grammar, vocab: Vocabulary) -> None:
        self._loose, self._source = loose, quoted_text(strict)
        self._loose_start, self._strict_start = (
            Matcher(each, vocab, natural_spelling=False) for each in (loose, strict)
        )

    def mended(self, document: Document, forced: Document | None = None) -> Document | None:
        """The document with no unsupported quote, or `None` if the schema requires one of them.

        `forced` is an answer that was written under the strict grammar. It supplies such required quotes.
        """
        while value := self._first_unsupported(document.text):
            candidates = self._replacements(document, value, forced)
            if (
                candidate := next((each for each in candidates if self._loose.matches(each.text)), None)
            ) is None:
                return None
            document = candidate
        while shorter := next(self._without_a_repeat(document), None):
            document = shorter
        return document

    def _first_unsupported(self, text: str) -> Value | None:
        return next((value for value in _strings_in(text) if not self._fits(text[: value.end])), None)

    def _fits(self, start_of_text: str) -> bool:
        return self._strict_start.fork().accept_bytes(start_of_text.encode())

    def _replacements(self, document: Document, value: Value, forced: Document | None) -> Iterator[Document]:
        """The same words as the text writes them; or no value; or the value that the mask forced."""
        before, certainty = document.text[: value.start], document.leaves[value.path]
        if span := span_in(self._source, value.text.strip()):
            quoted = json.dumps(self._source[slice(*span)], ensure_ascii=False)
            if self._fits(before + quoted):
                yield _with_value(document, value, quoted, certainty)
        yield from self._ways_to_leave_out(document, value)
        for other in _strings_in(forced.text) if forced else ():
            if forced and other.path == value.path and self._fits(before + other.raw):
                yield _with_value(
                    document, value, other.raw, forced.leaves[other.path]._replace(overrode=True)
                )

    def _ways_to_leave_out(self, document: Document, value: Value) -> Iterator[Document]:
        if value.parent is not None:
            yield _without(document, value)
        yield _with_value(
            document, value, "null", Certainty(1 - document.leaves[value.path].probability, True)
        )

    def _without_a_repeat(self, document: Document) -> Iterator[Document]:
        """A model that has no value for a key often repeats another key's, and is then unsure of it."""
        quotes = [
            value for value in _strings_in(document.text) if self._is_quote(document.text[: value.start])
        ]
        quotes.sort(key=lambda value: -document.leaves[value.path].probability)
        for rank, value in reversed(list(enumerate(quotes))):
            surer = sum(other.text == value.text and other.parent is value.parent for other in quotes[:rank])
            if document.leaves[value.path].probability < DOUBTFUL and surer >= self._source.count(value.text):
                ways = self._ways_to_leave_out(document, value)
                yield from (each for each in ways if self._loose.matches(each.text))

    def _is_quote(self, before: str) -> bool:
        probe = before + _IN_NO_TEXT
        return self._loose_start.fork().accept_bytes(probe.encode()) and not self._fits(probe)


def _with_value(document: Document, value: Value, text: str, certainty: Certainty) -> Document:
    changed = document.text[: value.start] + text + document.text[value.end :]
    return Document(changed, {**document.leaves, value.path: certainty})


def _without(document: Document, value: Value) -> Document:
    """Less a member of an object or an item of an array, and the comma that goes with it."""
    parent = value.parent
    assert parent is not None
    index, starts = parent.items.index(value), [each.start for each in parent.keys or parent.items]
    if index + 1 < len(starts):
        start, end = starts[index], starts[index + 1]
    elif index:
        start, end = parent.items[index - 1].end or 0, value.end or 0
    else:
        start, end = parent.start + 1, (parent.end or 0) - 1
    depth, leaves = len(parent.path), {}
    for path, certainty in document.leaves.items():
        if path == value.path:
            continue
        if parent.kind == "array" and path[:depth] == parent.path and int(path[depth]) > index:
            path = (*parent.path, str(int(path[depth]) - 1), *path[depth + 1 :])
        leaves[path] = certainty
    return Document(document.text[:start] + document.text[end:], leaves)


def _strings_in(text: str) -> Iterator[Value]:
    return (leaf for leaf in leaves_of(scan(text)) if leaf.kind == "string")
