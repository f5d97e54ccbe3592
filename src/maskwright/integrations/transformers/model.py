"""A causal language model from transformers, as the decoder needs it."""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModelForCausalLM, AutoTokenizer

from maskwright.integrations.chat import checked_text, render_chat
from maskwright.integrations.transformers.kv_cache import (
    CachedPass,
    CachedPrefix,
    PrefixCache,
    Tokens,
    gather,
    is_croppable,
    shared_length,
)
from maskwright.integrations.transformers.rope import Frequencies, RopeScaling
from maskwright.vocabulary.end_tokens import listed
from maskwright.vocabulary.model_files import files_of
from maskwright.vocabulary.vocabulary import vocabulary_for_model

# On a CPU, one more forward pass costs about as much as this many tokens of padding.
_PASS_COST = 32
# Bounds the memory of a pass: its new tokens, and its cache's padding beyond twice the real size.
_BATCH_TOKENS = 2048


@dataclass
class _BatchRow:
    """A sequence to run, and those of its prefixes, itself included, whose logits are wanted."""

    sequence: Tokens
    wanted: list[Tokens]
    reuse: CachedPrefix | None

    @property
    def logit_count(self) -> int:
        return len(self.sequence) - len(self.wanted[-1]) + 1

    @property
    def new_count(self) -> int:
        return max(self.logit_count, len(self.sequence) - (self.reuse.length if self.reuse else 0))


class TransformersModel:
    """Runs sequences in batches, and keeps the keys and values of the last call for the next to go on from.

    Without `tokenizer`, the one beside the model's weights is loaded.
    """

    def __init__(self, model: Any, tokenizer: Any = None) -> None:
        if not hasattr(model, "generation_config") or model.config.is_encoder_decoder:
            raise TypeError(f"expected a causal language model from transformers, not {type(model).__name__}")
        self.model = model
        self.tokenizer: Any = (
            AutoTokenizer.from_pretrained(model.name_or_path) if tokenizer is None else tokenizer
        )
        self.vocab = vocabulary_for_model(self.tokenizer, listed(model.generation_config.eos_token_id))
        config = model.config.get_text_config(decoder=True)
        self.max_length: int | None = getattr(config, "max_position_embeddings", None)
        # An adapter's own `forward` hides the parameters that it passes on.
        inner = model.get_base_model() if hasattr(model, "get_base_model") else model
        self._parameters = {"input_ids", *inspect.signature(inner.forward).parameters}
        # The parameter's name depends on the version of transformers.
        self._cache_parameter = "cache" if "cache" in self._parameters else "past_key_values"
        self._caches = self._cache_parameter in self._parameters and is_croppable(model, config)
        self._rope = RopeScaling(config)
        # Keys can be reused only under the RoPE frequencies that made them.
        self._cached: dict[Frequencies, PrefixCache] = {}

    @classmethod
    def from_pretrained(cls, name: str | os.PathLike[str], *, device: str | None = None) -> TransformersModel:
        """Load a hub name or a folder, by default on a CUDA device if there is one."""
        device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        # Most CPUs emulate 16-bit arithmetic, slowly.
        model: Any = AutoModelForCausalLM.from_pretrained(
            name, dtype="float32" if device == "cpu" else "auto"
        )
        # Offline, transformers does without a generation config that is not cached. This raises instead.
        files_of(os.fspath(name), cache_first=True)("generation_config.json")
        return cls(model.to(device).eval(), AutoTokenizer.from_pretrained(name))

    @property
    def chat_template(self) -> str | None:
        """Its text; for a tokenizer with several, that of them all."""
        return str(self.tokenizer.chat_template) if self.tokenizer.chat_template else None

    def encode_prompt(self, text: str) -> list[int]:
        """A user's message in the chat template, or as it stands if the model has none."""
        if self.tokenizer.chat_template:
            return self.encode_chat([{"role": "user", "content": text}])
        return self.encode_text(text)

    def encode_text(self, text: str) -> list[int]:
        """A prompt as it stands, with the tokenizer's start token if it has one."""
        return list(self.tokenizer.encode(checked_text(text), verbose=False))

    def encode_chat(
        self,
        messages: Sequence[Mapping[str, Any]],
        tools: Sequence[Mapping[str, Any]] | None = None,
        **template_arguments: Any,
    ) -> list[int]:
        """Messages in the model's chat template, up to where the assistant's reply starts."""
        if not self.chat_template:
            raise ValueError("the model has no chat template; give the prompt as plain text")
        # These come from a client, who must not reach the method's own parameters, such as `chat_template`.
        for name in inspect.signature(self.tokenizer.apply_chat_template).parameters:
            if name in template_arguments:
                raise ValueError(f"`{name}` is no variable of the chat template, and cannot be set")
        render = partial(
            self.tokenizer.apply_chat_template,
            tools=tools or None,
            add_generation_prompt=True,
            tokenize=False,
            **template_arguments,
        )
        text = render_chat(render, messages)
        return list(self.tokenizer.encode(checked_text(text), add_special_tokens=False, verbose=False))

    @torch.inference_mode()
    def logits(self, sequences: list[list[int]], /) -> NDArray[np.float32]:
        """One row for each sequence: the logits of the token that follows it."""
        asked = [tuple(sequence) for sequence in sequences]
        answers: dict[Tokens, NDArray[np.float32]] = {}
        groups: dict[Frequencies, list[Tokens]] = {}
        for sequence in asked:
            groups.setdefault(self._rope.frequencies_at(len(sequence)), []).append(sequence)
        cached = {}
        for frequencies, group in groups.items():
            cached[frequencies] = self._run(group, self._cached.get(frequencies, PrefixCache()), answers)
        self._cached = cached
        return np.stack([answers[sequence] for sequence in asked])

    def _run(
        self, sequences: list[Tokens], cache: PrefixCache, answers: dict[Tokens, NDArray[np.float32]]
    ) -> PrefixCache:
        """Put the logits after each sequence into `answers`, and return the cache of these sequences."""
        rows = self._rows(sequences, cache)
        if starts := self._shared_starts(rows):
            rows = self._rows(sequences, PrefixCache([*cache.passes, *self._run(starts, cache, {}).passes]))
        passes = []
        for batch in self._batches(rows):
            logits, cached_pass = self._forward(batch)
            for row, own in zip(batch, logits, strict=True):
                answers |= {prefix: own[len(prefix) - len(row.sequence) - 1] for prefix in row.wanted}
            # A NaN among the keys would spoil every later token.
            if cached_pass is not None and not np.isnan(logits).any():
                passes.append(cached_pass)
        return PrefixCache(passes)

    def _shared_starts(self, rows: list[_BatchRow]) -> list[Tokens]:
        """Unread texts with which several rows begin, such as an instruction. Each is read only once."""
        starts = set()
        for row, other in pairwise(row for row in rows if self._caches and row.new_count > _PASS_COST):
            length, total = shared_length(row.sequence, other.sequence), len(row.sequence)
            is_worth_a_pass = length - (total - row.new_count) >= _PASS_COST // 2
            if is_worth_a_pass and self._rope.frequencies_at(length) == self._rope.frequencies_at(total):
                starts.add(row.sequence[:length])
        return list(starts)

    def _rows(self, sequences: list[Tokens], cache: PrefixCache) -> list[_BatchRow]:
        """A sequence that is one token short of another, as under a draft, shares its row."""
        rows: list[_BatchRow] = []
        for sequence in sorted(set(sequences), reverse=True):
            shorter = rows[-1].wanted[-1] if rows else ()
            if shorter[:-1] == sequence:
                rows[-1].wanted.append(sequence)
            else:
                rows.append(_BatchRow(sequence, [sequence], cache.find(sequence)))
        return rows

    def _batches(self, rows: list[_BatchRow]) -> Iterator[list[_BatchRow]]:
        """Batches rows of about the same size, so that short ones are not padded to a long prompt."""
        can_pad = self._caches and "position_ids" in self._parameters
        rows = sorted(rows, key=lambda row: (-row.new_count, -len(row.sequence)))
        batch = rows[:1]
        for index, row in enumerate(rows[1:], 1):
            if can_pad and _is_worth_joining(batch, row, len(rows) - index):
                batch.append(row)
            else:
                yield batch
                batch = [row]
        yield batch

    def _forward(self, rows: list[_BatchRow]) -> tuple[NDArray[np.float32], CachedPass | None]:
        """Feed every row's last `width` tokens. Repeating cached ones keeps padding on the left."""
        width = max(row.new_count for row in rows)
        columns = max(len(row.sequence) for row in rows)
        logit_count = max(row.logit_count for row in rows)
        device = self.model.device
        if self._rope.may_be_stale_at(columns):
            self.model(input_ids=torch.zeros((1, 1), dtype=torch.long, device=device), use_cache=False)
        ids = [(0,) * (width - len(row.sequence)) + row.sequence[-width:] for row in rows]
        padding = torch.tensor([columns - len(row.sequence) for row in rows], device=device)
        positions = torch.arange(columns, device=device) - padding[:, None]
        inputs: dict[str, Any] = {
            "input_ids": torch.tensor(ids, device=device),
            "attention_mask": (positions >= 0).long(),
            "position_ids": positions[:, -width:].clamp(min=0),
            "logits_to_keep": logit_count,
            "use_cache": self._caches,
        }
        cached_pass = None
        if self._caches:
            kept = [(row.reuse, len(row.sequence) - width) for row in rows]
            cache = gather([reuse._replace(length=n) if reuse and n > 0 else None for reuse, n in kept])
            inputs[self._cache_parameter] = cache
            cached_pass = CachedPass([row.sequence for row in rows], cache)
        output = self.model(**{name: value for name, value in inputs.items() if name in self._parameters})
        return output.logits[:, -logit_count:].float().cpu().numpy(), cached_pass


def _is_worth_joining(batch: list[_BatchRow], row: _BatchRow, rows_left: int) -> bool:
    width = batch[0].new_count
    lengths = [len(member.sequence) for member in (*batch, row)]
    return (
        (width - row.new_count) * rows_left <= _PASS_COST
        and width * len(lengths) <= _BATCH_TOKENS
        and max(lengths) * len(lengths) <= 2 * sum(lengths) + _BATCH_TOKENS
    )
