"""The cache of a hybrid model, taken apart into rows that can be kept, and put together again for a pass.

Its attention layers have keys and values for each token, and can be cropped to any prefix. Its other layers
(linear attention, Mamba, short convolutions) have one state for the whole sequence, which each token
overwrites. So a sequence can be taken up again only where a copy of those states was kept: at a *checkpoint*.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import transformers
from packaging.version import Version
from transformers import DynamicCache, cache_utils

from maskwright.integrations.runs import Logits, Tokens
from maskwright.integrations.transformers.forward import Forward

FED_SINGLY = frozenset({"jamba", "zamba"})
"""Their scan forgets the state if it gets several tokens, so after the prompt they get one at a time."""
# Each was compared with plain forward passes, in this version of transformers. Some others gave wrong logits
# without any error: RecurrentGemma, for one, keeps a part of its state outside the cache.
_FIRST_VERSION = Version("5.27")
_MODEL_TYPES = FED_SINGLY | {
    *("bamba", "falcon_h1", "granitemoehybrid", "mamba2", "nemotron_h", "zamba2"),
    *("inkling_text", "inkling2_text", "inkling2_loop_text", "lara_mini", "lfm2", "lfm2_moe", "lfm3"),
    *("kimi_linear", "olmo_hybrid", "qwen3_5_text", "qwen3_5_moe_text", "qwen3_next"),
}
_STATES = ("conv_states", "recurrent_states")
# The class that keeps all keys, for each class of layer. The model's masks still apply a sliding window.
_CROPPABLE = {
    "DynamicLayer": "DynamicLayer",
    "DynamicSlidingWindowLayer": "DynamicLayer",
    "LinearAttentionLayer": "LinearAttentionLayer",
    "LinearAttentionAndFullAttentionLayer": "LinearAttentionAndFullAttentionLayer",
    "LinearAttentionAndSlidingWindowAttentionLayer": "LinearAttentionAndFullAttentionLayer",
    "DummyLayer": "DummyLayer",
}


class Checkpoint(NamedTuple):
    length: int
    layers: list[Any]
    """Those of the model's cache, for one row, and without their keys and values."""
    logits: Logits
    """A state cannot give the logits of its own last token again."""

    @property
    def size(self) -> int:
        states = (
            each for layer in self.layers for name in _STATES for each in vars(layer).get(name, {}).values()
        )
        return self.logits.nbytes + sum(state.nbytes for state in states if state is not None)


class History(NamedTuple):
    """A sequence that the model has read. Its last checkpoint is at its end."""

    tokens: Tokens
    attended: dict[tuple[int, str], torch.Tensor]
    """The keys and the values of each attention layer, by its index and their name."""
    checkpoints: tuple[Checkpoint, ...]

    def back_to(self, length: int) -> History:
        """As far as the last checkpoint within `length` tokens."""
        if length >= len(self.tokens):
            return self
        kept = tuple(each for each in self.checkpoints if each.length <= length)
        if not kept:
            return UNREAD
        end = kept[-1].length
        return History(self.tokens[:end], {at: each[:, :, :end] for at, each in self.attended.items()}, kept)

    def thinned(self, most: int) -> History:
        """With at most that many checkpoints. They thin out towards the start, where rewinds are rarer."""
        kept = list(self.checkpoints)
        while len(kept) > most:
            ends = [0, *(each.length for each in kept)]
            losses = [(ends[i + 2] - ends[i]) / (ends[-1] - ends[i + 1]) ** 0.5 for i in range(len(kept) - 1)]
            del kept[losses.index(min(losses))]
        return self._replace(checkpoints=tuple(kept))


UNREAD = History((), {}, ())


def empty_cache(forward: Forward) -> DynamicCache | None:
    """`None` unless the model is a known hybrid one."""
    is_known = forward.takes_cache and forward.config.model_type in _MODEL_TYPES
    if not is_known or Version(transformers.__version__).release < _FIRST_VERSION.release:
        return None
    cache = DynamicCache(config=forward.config)
    if any(type(layer).__name__ not in _CROPPABLE for layer in cache.layers):
        return None
    cache.layers = [
        getattr(cache_utils, _CROPPABLE[type(layer).__name__])(
            number_of_states=getattr(layer, "number_of_states", 1)
        )
        for layer in cache.layers
    ]
    return cache


def joined(empty: DynamicCache, rows: Sequence[History]) -> DynamicCache:
    """A cache to go on from, padded on the left. Either all the rows are `UNREAD`, or none is."""
    longest = max(rows, key=lambda row: len(row.tokens))
    if not longest.tokens:
        return copy.deepcopy(empty)
    cache = copy.copy(empty)
    cache.layers = [_copied(layer) for layer in longest.checkpoints[-1].layers]
    for index, layer in enumerate(cache.layers):
        for name, place in _places_of_states(layer):
            # This copies even one row, as it must: the model changes its states in place.
            states = [getattr(row.checkpoints[-1].layers[index], name)[place] for row in rows]
            getattr(layer, name)[place] = torch.cat(states)
    for (index, name), tensor in longest.attended.items():
        if len(rows) > 1:
            tensor = tensor.new_zeros(len(rows), *tensor.shape[1:])
            for number, row in enumerate(rows):
                tensor[number, :, -len(row.tokens) :] = row.attended[index, name][0]
        setattr(cache.layers[index], name, tensor)
    return cache


def extended(old: History, tokens: Tokens, cache: DynamicCache, row: int, logits: Logits) -> History:
    """`old`, after a pass has read it on to `tokens` in that row of `cache`."""
    layers, attended = [_copied(layer) for layer in cache.layers], {}
    for index, layer in enumerate(layers):
        for name, place in _places_of_states(layer):
            # A view would keep the states of the whole batch alive.
            getattr(layer, name)[place] = getattr(layer, name)[place][row : row + 1].clone()
        for name in ("keys", "values"):
            if (tensor := getattr(layer, name, None)) is not None:
                attended[index, name] = tensor[row : row + 1, :, -len(tokens) :]
                setattr(layer, name, None)
        if hasattr(layer, "cumulative_length_linear"):
            layer.cumulative_length_linear.fill_(len(tokens))
    return History(tokens, attended, (*old.checkpoints, Checkpoint(len(tokens), layers, logits.copy())))


def _copied(layer: Any) -> Any:
    """It shares the large tensors, but nothing else that a pass changes."""
    twin = copy.copy(layer)
    vars(twin).update({name: dict(value) for name, value in vars(layer).items() if isinstance(value, dict)})
    if hasattr(layer, "cumulative_length_linear"):
        twin.cumulative_length_linear = layer.cumulative_length_linear.clone()
    return twin


def _places_of_states(layer: Any) -> list[tuple[str, int]]:
    return [
        (name, place)
        for name in _STATES
        for place, state in getattr(layer, name, {}).items()
        if state is not None
    ]
