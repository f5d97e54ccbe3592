"""How likely each of a list of labels is to be the model's answer.

A mask chooses token by token, so a likely first token can lead to an unlikely label. Here every label is
scored whole. The labels' tokens form a tree, and the model is asked once about each place in it.

A model likes some labels whatever the question, so each score is taken relative to the label's score for an
empty question. Some models need the labels listed in the prompt, and others then take the first, so the
scores under both prompts are averaged. docs/answers.md has the measurements.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from maskwright.decoding.decoder import BATCH_TOKENS, Model, check_prompt
from maskwright.decoding.fields import span_in
from maskwright.decoding.question import Question
from maskwright.decoding.results import GenerationError
from maskwright.decoding.sampling import log_softmax
from maskwright.decoding.steps import Steps, together
from maskwright.engine.grammar import Grammar
from maskwright.engine.matcher import Matcher, allows_leading_space
from maskwright.instruction import instruction_for

_Tokens = tuple[int, ...]
_Scores = NDArray[np.float64]
# Part of a label's score for an empty question says how good an answer it is, so not all of it is taken off.
_PRIOR_WEIGHT = 0.8
# The two prompts are two pieces of evidence, so their mean alone is less sure than it has reason to be.
_SHARPNESS = 1.25
NONE_OF_THESE = "none of these"
# Models differ in how readily they say that label, so its score is drawn halfway to that of a poor label.
_POOR_SCORE = -3.0
# For each prompt in a pass. A row of logits can take half a megabyte.
_MOST_ROWS = 16


class LabelScorer:
    """`lists_labels` says whether the prompt gets a list of them. `None` scores with and without one."""

    def __init__(self, model: Model, labels: Sequence[str], lists_labels: bool | None) -> None:
        self.model = model
        self.labels = labels = list(dict.fromkeys(labels))
        grammar = Grammar.from_choice(labels, for_writing=True)
        # Such a tokenizer starts a text with a space, and its chat template may or may not have written that.
        self._starts = ("", " ") if allows_leading_space(Matcher(grammar, model.vocab)) else ("",)
        self._exact = self._tokenized(labels)
        self.longest = max(len(path) for paths in self._exact for path in paths)
        # A model that has not been shown a label may write it as words.
        words = self._tokenized([label.replace("_", " ") for label in labels])
        either = [list({*own, *other}) for own, other in zip(self._exact, words, strict=True)]
        unlisted = ("", either if len({paths[0] for paths in words}) == len(labels) else self._exact)
        self._list = instruction_for(grammar)
        listed = (self._list, self._exact)
        self._views = (
            [listed] if lists_labels else [unlisted] if lists_labels is False else [listed, unlisted]
        )
        self.list_length = sum(len(paths[0]) + 2 for paths in self._exact)
        self._priors: dict[tuple[str, _Tokens], _Scores] = {}

    @property
    def rows(self) -> int:
        """About the most sequences that one pass has."""
        widest = max(Counter(map(len, _branches(self._exact, with_end=False))).values())
        return len(self._views) * min(widest, _MOST_ROWS)

    def tokens_of(self, index: int) -> _Tokens:
        return self._exact[index][0]

    def probabilities(self, question: Question) -> Steps[_Scores]:
        """One for each label. Token ids cannot be changed, so they get each reply's plain probability."""
        if question.is_ids:
            mean = yield from self._scores(question.tokens(), self._exact, with_end=True)
        else:
            parts = []
            for instruction, paths in self._views:
                asked = question.tokens(instruction, self.longest + 1)
                # A list changes how likely each label is far more than a question does, whoever wrote it.
                empty = _emptied(question).tokens(self._list if self._are_named_in(asked) else "")
                parts += [self._scores(asked, paths), self._prior(instruction, empty, paths)]
            scores = yield from together(parts)
            mean = np.mean(scores[::2], axis=0) - _PRIOR_WEIGHT * np.mean(scores[1::2], axis=0)
            is_none = np.array([label == NONE_OF_THESE for label in self.labels])
            mean = _SHARPNESS * np.where(is_none, (mean + _POOR_SCORE) / 2, mean)
        if not np.isfinite(mean).any():
            raise GenerationError("the model gives none of the labels any probability")
        return np.exp(log_softmax(mean))

    def _tokenized(self, texts: Sequence[str]) -> list[list[_Tokens]]:
        return [[tuple(self.model.vocab.encode(start + text)) for start in self._starts] for text in texts]

    def _are_named_in(self, prompt: list[int]) -> bool:
        text = self.model.vocab.decode(prompt).decode(errors="replace").replace("_", " ")
        return all(span_in(text, label.replace("_", " ")) for label in self.labels if label != NONE_OF_THESE)

    def _prior(self, view: str, empty: list[int], paths: list[list[_Tokens]]) -> Steps[_Scores]:
        """The prompts of a batch share it. Without a chat template, an empty question may have no token."""
        key = (view, tuple(empty))
        if key not in self._priors:
            scores = (yield from self._scores(empty, paths)) if empty else np.zeros(len(paths))
            self._priors[key] = np.where(np.isfinite(scores), scores, 0.0)
        return self._priors[key]

    def _scores(
        self, prompt: list[int], paths: list[list[_Tokens]], with_end: bool = False
    ) -> Steps[_Scores]:
        """The log probability of each label's tokens, and `with_end` of an end token after them."""
        vocab, following = self.model.vocab, _branches(paths, with_end)
        check_prompt(self.model, prompt, self.longest + 1)
        reaching: dict[_Tokens, float] = {(): 0.0}
        ending: dict[_Tokens, float] = {}
        stopping: dict[_Tokens, float] = {}
        for prefixes in _passes(list(following), len(prompt)):
            rows = yield [[*prompt, *prefix] for prefix in prefixes]
            for prefix, row in zip(prefixes, rows, strict=True):
                # A model may have fewer logits than its vocabulary has tokens.
                row = np.pad(row, (0, max(0, vocab.size - len(row))), constant_values=-np.inf)
                scores = log_softmax(row)
                reaching |= {
                    (*prefix, token): reaching[prefix] + float(scores[token]) for token in following[prefix]
                }
                ending[prefix] = reaching[prefix] + _log_sum(scores[list(vocab.eos_token_ids)])
                scores[list(following[prefix])] = -np.inf
                stopping[prefix] = reaching[prefix] + _log_sum(scores)
        # Without an end token, a label that begins a longer one would also get all of that one's probability.
        found = ending if with_end else reaching | stopping
        return np.array([np.logaddexp.reduce([found[path] for path in each]) for each in paths])


def _emptied(question: Question) -> Question:
    """No message is kept, since any of them may hold what is to be labelled."""
    return question._replace(
        prompt="" if isinstance(question.prompt, str) else [{"role": "user", "content": ""}]
    )


def _log_sum(scores: NDArray[np.floating]) -> float:
    top = float(scores.max())
    return top if top == -np.inf else top + float(np.log(np.exp(scores - top).sum()))


def _branches(paths: list[list[_Tokens]], with_end: bool) -> dict[_Tokens, set[int]]:
    """The tree: the tokens that follow each prefix whose logits are needed."""
    following: dict[_Tokens, set[int]] = defaultdict(set)
    for path in (path for each in paths for path in each):
        for length, token in enumerate(path):
            following[path[:length]].add(token)
        if with_end:
            following.setdefault(path, set())
    return following


def _passes(prefixes: list[_Tokens], prompt_length: int) -> Iterator[list[_Tokens]]:
    """The tree level by level, so that a model which caches reads only one new token for each prefix."""
    for depth, group in groupby(sorted(prefixes, key=lambda prefix: (len(prefix), prefix)), key=len):
        level, size = list(group), min(_MOST_ROWS, BATCH_TOKENS // 2 // (prompt_length + depth)) or 1
        yield from (level[start : start + size] for start in range(0, len(level), size))
