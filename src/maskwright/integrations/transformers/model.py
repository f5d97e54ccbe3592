"""A causal language model from transformers, with or without vision, as the decoder needs it."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoTokenizer, ProcessorMixin

from maskwright.integrations.chat import checked_text, render_chat, render_with_images, split_images
from maskwright.integrations.runs import Logits, Tokens
from maskwright.integrations.transformers.attention import AttentionRunner, is_croppable
from maskwright.integrations.transformers.checkpoints import FED_SINGLY, empty_cache
from maskwright.integrations.transformers.forward import Forward
from maskwright.integrations.transformers.hybrid import HybridRunner
from maskwright.integrations.transformers.loading import load_model
from maskwright.integrations.transformers.rope import Frequencies
from maskwright.integrations.transformers.vision import Vision, can_see, with_image_keys
from maskwright.vocabulary.end_tokens import listed
from maskwright.vocabulary.vocabulary import vocabulary_for_model

_Runner = AttentionRunner | HybridRunner


class TransformersModel:
    """Runs sequences in batches, and keeps the model's cache of the last call for the next to go on from.

    `tokenizer` may be a vision-language model's processor. Without it, the one beside the weights is loaded.
    """

    def __init__(self, model: Any, tokenizer: Any = None) -> None:
        if not hasattr(model, "generation_config") or model.config.is_encoder_decoder:
            raise TypeError(f"expected a causal language model from transformers, not {type(model).__name__}")
        self.model = model
        processor: Any = tokenizer if isinstance(tokenizer, ProcessorMixin) else None
        if tokenizer is None:
            tokenizer = AutoTokenizer.from_pretrained(model.name_or_path)
        self.tokenizer: Any = tokenizer if processor is None else processor.tokenizer
        self.vocab = vocabulary_for_model(self.tokenizer, listed(model.generation_config.eos_token_id))
        self._forward = forward = Forward(model)
        self.max_length: int | None = getattr(forward.config, "max_position_embeddings", None)
        self.rewinds_cheaply = is_croppable(forward)
        """Whether a refused draft costs no more than its own tokens."""
        empty = None if self.rewinds_cheaply else empty_cache(forward)
        self._new_runner: Callable[[], _Runner] = (
            partial(AttentionRunner, forward, caches=self.rewinds_cheaply)
            if empty is None
            else partial(HybridRunner, forward, empty)
        )
        # A cache can be reused only under the RoPE frequencies that made it.
        self._runners: dict[Frequencies, _Runner] = {}
        has_cache = self.rewinds_cheaply or empty is not None
        self.reads_in_chunks = has_cache and forward.config.model_type not in FED_SINGLY
        """Whether a prompt costs about as much in several calls as in one."""
        self._vision = Vision(model, processor) if has_cache and can_see(model.config) else None

    @classmethod
    def from_pretrained(
        cls, name: str | os.PathLike[str], *, device: Any = None, dtype: Any = None
    ) -> TransformersModel:
        """Load a hub name or a folder. `device` and `dtype` are torch's, or their names.

        The default is a CUDA device with the weights' own dtype, and without one the CPU with `float32`.
        """
        return cls(load_model(name, device, dtype), AutoTokenizer.from_pretrained(name))

    @property
    def takes_images(self) -> bool:
        return self._vision is not None

    @property
    def chat_template(self) -> str | None:
        """Its text; for a tokenizer with several, that of them all."""
        template = self.tokenizer.chat_template or (self._vision and self._vision.chat_template)
        return str(template) if template else None

    def encode_prompt(self, text: str) -> list[int]:
        """A user's message in the chat template, or as it stands if the model has none."""
        if self.chat_template:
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
        if self._vision is not None:
            chat, sources = split_images(messages)
            if sources:
                render = partial(render, chat_template=self._vision.processor.chat_template)
                return self._vision.encode(checked_text(render_with_images(render, chat)), sources)
            if not self.tokenizer.chat_template:
                render = partial(render, chat_template=self._vision.chat_template)
        text = render_chat(render, messages)
        return list(self.tokenizer.encode(checked_text(text), add_special_tokens=False, verbose=False))

    @torch.inference_mode()
    def logits(self, sequences: list[list[int]], /) -> NDArray[np.float32]:
        """One row for each sequence: the logits of the token that follows it."""
        asked = [with_image_keys(sequence) if self._vision else tuple(sequence) for sequence in sequences]
        groups: dict[Frequencies, list[Tokens]] = {}
        for sequence in asked:
            groups.setdefault(self._forward.rope.frequencies_at(len(sequence)), []).append(sequence)
        self._runners = {each: self._runners.get(each) or self._new_runner() for each in groups}
        answers: dict[Tokens, Logits] = {}
        for frequencies, group in groups.items():
            answers |= self._runners[frequencies].logits(group)
        return np.stack([answers[sequence] for sequence in asked])
