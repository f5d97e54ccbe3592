"""How likely each of a list of labels is to be the model's answer.

A mask chooses token by token, so a likely first token can lead to an unlikely label. Here every label is
scored whole. The labels' tokens form a tree, and the model is asked once about each place in it.

A model likes some labels whatever the question, so each score is taken relative to the label's score for an
empty question. Some models need the labels listed in the prompt, and others then take the first, so the
probabilities under both prompts are multiplied. docs/answers.md has the measurements.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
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

Tokens = tuple[int, ...]
Scores = NDArray[np.float64]
# Part of a label's score for an empty question says how good an answer it is, so not all of it is taken off.
_PRIOR_WEIGHT = 0.8
# Either prompt can be sure and wrong, so this share of its probability is spread over all the labels.
_DOUBT = 0.1
# Two prompts are less than two independent witnesses. Each counts for this much.
_WEIGHT_AMONG_TWO = 0.75
NONE_OF_THESE = "none of these"
# Models differ in how readily they say that label, so its score is drawn halfway to that of a poor label.
_POOR_SCORE = -3.0
# For each prompt in a pass. A row of logits can take half a megabyte.
_MOST_ROWS = 16


class LabelPrompts:
    """The prompts under which labels are scored, and how their scores add up. It needs no logits.

    `lists_labels` says whether the prompt gets a list of them. `None` scores with and without one.
    `tokenize` gives the ways in which a reply can write one of the `spellings`.
    """

    def __init__(
        self, labels: Sequence[str], lists_labels: bool | None, tokenize: Callable[[str], list[Tokens]]
    ) -> None:
        self.labels = labels = list(dict.fromkeys(labels))
        self.exact = [tokenize(label) for label in labels]
        self.longest = max(len(path) for paths in self.exact for path in paths)
        words = [tokenize(self.spellings(label)[-1]) for label in labels]
        either = [list({*own, *other}) for own, other in zip(self.exact, words, strict=True)]
        unlisted = ("", either if len({paths[0] for paths in words}) == len(labels) else self.exact)
        self._list = instruction_for(Grammar.from_choice(labels, for_writing=True))
        listed = (self._list, self.exact)
        self.views = [listed] if lists_labels else [unlisted] if lists_labels is False else [listed, unlisted]
        """Each prompt's instruction, with the tokens of each label under it."""

    @staticmethod
    def spellings(label: str) -> tuple[str, str]:
        """A model that has not been shown a label may write it as words."""
        return label, label.replace("_", " ")

    def for_empty_question(self, prompt: str) -> str:
        """Its instruction. A list changes how likely each label is far more than a question does."""
        text, labels = prompt.replace("_", " "), (each for each in self.labels if each != NONE_OF_THESE)
        return self._list if all(span_in(text, label.replace("_", " ")) for label in labels) else ""

    def combined(self, asked: Sequence[Scores], empty: Sequence[Scores]) -> Scores:
        """The probabilities, from each view's scores for the question and for an empty one."""
        priors = np.where(np.isfinite(empty), empty, 0.0)
        scores = np.array(asked) - _PRIOR_WEIGHT * priors
        is_none = np.array([label == NONE_OF_THESE for label in self.labels])
        shares = np.array(
            [_normalised(view) for view in np.where(is_none, (scores + _POOR_SCORE) / 2, scores)]
        )
        if len(shares) == 1:
            return np.asarray(shares[0])
        return _normalised(_WEIGHT_AMONG_TWO * np.log(shares + _DOUBT / len(self.labels)).sum(axis=0))


class LabelScorer(LabelPrompts):
    """Scores labels with the logits of a local model."""

    def __init__(self, model: Model, labels: Sequence[str], lists_labels: bool | None) -> None:
        self.model = model
        matcher = Matcher(Grammar.from_choice(labels, for_writing=True), model.vocab)
        # Such a tokenizer starts a text with a space, and its chat template may or may not have written that.
        starts = ("", " ") if allows_leading_space(matcher) else ("",)
        super().__init__(
            labels, lists_labels, lambda text: [tuple(model.vocab.encode(start + text)) for start in starts]
        )
        self.list_length = sum(len(paths[0]) + 2 for paths in self.exact)
        self._priors: dict[tuple[str, Tokens], Scores] = {}

    @property
    def rows(self) -> int:
        """About the most sequences that one pass has."""
        widest = max(Counter(map(len, branches(self.exact, with_end=False))).values())
        return len(self.views) * min(widest, _MOST_ROWS)

    def tokens_of(self, index: int) -> Tokens:
        return self.exact[index][0]

    def probabilities(self, question: Question) -> Steps[Scores]:
        """One for each label. Token ids cannot be changed, so they get each reply's plain probability."""
        if question.is_ids:
            return _normalised((yield from self._scores(question.tokens(), self.exact, with_end=True)))
        parts = []
        for instruction, paths in self.views:
            asked = question.tokens(instruction, self.longest + 1)
            text = self.model.vocab.decode(asked).decode(errors="replace")
            empty = _emptied(question).tokens(self.for_empty_question(text))
            parts += [self._scores(asked, paths), self._prior(instruction, empty, paths)]
        scores = yield from together(parts)
        return self.combined(scores[::2], scores[1::2])

    def _prior(self, view: str, empty: list[int], paths: list[list[Tokens]]) -> Steps[Scores]:
        """The prompts of a batch share it. Without a chat template, an empty question may have no token."""
        key = (view, tuple(empty))
        if key not in self._priors:
            self._priors[key] = (yield from self._scores(empty, paths)) if empty else np.zeros(len(paths))
        return self._priors[key]

    def _scores(self, prompt: list[int], paths: list[list[Tokens]], with_end: bool = False) -> Steps[Scores]:
        """The log probability of each label's tokens, and `with_end` of an end token after them."""
        vocab, following = self.model.vocab, branches(paths, with_end)
        check_prompt(self.model, prompt, self.longest + 1)
        reaching: dict[Tokens, float] = {(): 0.0}
        ending: dict[Tokens, float] = {}
        stopping: dict[Tokens, float] = {}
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


def _normalised(scores: Scores) -> Scores:
    if not np.isfinite(scores).any():
        raise GenerationError("the model gives none of the labels any probability")
    return np.exp(log_softmax(scores))


def _log_sum(scores: NDArray[np.floating]) -> float:
    top = float(scores.max())
    return top if top == -np.inf else top + float(np.log(np.exp(scores - top).sum()))


def branches(paths: list[list[Tokens]], with_end: bool) -> dict[Tokens, set[int]]:
    """The tree: the tokens that follow each prefix whose logits are needed."""
    following: dict[Tokens, set[int]] = defaultdict(set)
    for path in (path for each in paths for path in each):
        for length, token in enumerate(path):
            following[path[:length]].add(token)
        if with_end:
            following.setdefault(path, set())
    return following


def _passes(prefixes: list[Tokens], prompt_length: int) -> Iterator[list[Tokens]]:
    """The tree level by level, so that a model which caches reads only one new token for each prefix."""
    for depth, group in groupby(sorted(prefixes, key=lambda prefix: (len(prefix), prefix)), key=len):
        level, size = list(group), min(_MOST_ROWS, BATCH_TOKENS // 2 // (prompt_length + depth)) or 1
        yield from (level[start : start + size] for start in range(0, len(level), size))
