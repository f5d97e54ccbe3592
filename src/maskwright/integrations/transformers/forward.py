"""One forward pass of a model from transformers, and which sequences can share one."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from maskwright.integrations.runs import Logits, Tokens
from maskwright.integrations.transformers.rope import RopeScaling
from maskwright.integrations.transformers.vision import ImageKey, images_in

# Bounds the memory of a pass: its new tokens, and its cache's padding beyond twice the real size.
_BATCH_TOKENS = 2048


class Forward:
    def __init__(self, model: Any) -> None:
        self._model = model
        self.config = config = model.config.get_text_config(decoder=True)
        self.rope = RopeScaling(config)
        # An adapter's own `forward` hides the parameters that it passes on.
        inner = model.get_base_model() if hasattr(model, "get_base_model") else model
        self._parameters = {"input_ids", *inspect.signature(inner.forward).parameters}
        # The parameter's name depends on the version of transformers.
        self._cache_parameter = "cache" if "cache" in self._parameters else "past_key_values"
        self.takes_cache: bool = (
            self._cache_parameter in self._parameters
            and getattr(model, "_supports_default_dynamic_cache", lambda: False)()
        )
        self.is_stateful: bool = getattr(model, "_is_stateful", False)
        # From this column on, Llama 4 scales its attention by the column, padding included.
        is_tuned = getattr(config, "attn_temperature_tuning", False)
        self._unpadded_from = config.floor_scale if is_tuned else float("inf")

    def can_share(self, lengths: Sequence[int], width: int) -> bool:
        """Whether sequences of these lengths fit in one pass that feeds `width` tokens of each."""
        columns = max(lengths)
        can_pad = "position_ids" in self._parameters and columns < self._unpadded_from
        return (
            (can_pad or min(lengths) == columns)
            and width * len(lengths) <= _BATCH_TOKENS
            and columns * len(lengths) <= 2 * sum(lengths) + _BATCH_TOKENS
        )

    def text(self, rows: Sequence[Tokens], width: int, logit_count: int, cache: Any) -> Logits:
        """Feed every row's last `width` tokens. `cache` has the earlier ones, padded on the left."""
        columns, device = max(map(len, rows)), self._model.device
        ids = [(0,) * (width - len(row)) + row[-width:] for row in rows]
        padding = torch.tensor([columns - len(row) for row in rows], device=device)
        positions = torch.arange(columns, device=device) - padding[:, None]
        shifts = torch.tensor([key.shift if (key := images_in(row)) else 0 for row in rows], device=device)
        inputs = {
            "input_ids": torch.tensor(ids, device=device),
            "attention_mask": (positions >= 0).long(),
            "position_ids": positions[:, -width:].clamp(min=0) + shifts[:, None],
        }
        return self._call(inputs, columns, logit_count, cache)

    def image_start(self, sequence: Tokens, key: ImageKey) -> Tokens:
        """The start of a sequence that must be read together with its images."""
        is_alike = self.rope.frequencies_at(key.end) == self.rope.frequencies_at(len(sequence))
        return sequence[: key.end] if is_alike else sequence

    def images(self, start: Tokens, key: ImageKey, empty_cache: Any) -> tuple[Any, Logits]:
        """The cache and the logits after what `image_start` gave. The caller must change neither."""
        plain = tuple(map(int, start))  # The key must not refer to itself, or it would be freed late.
        reading: tuple[Any, Logits] | None = key.readings.get(plain)
        if reading is None:
            # With no positions given, the model places the images by itself.
            inputs = key.inputs_for(start).to(device=self._model.device, dtype=self._model.dtype)
            reading = empty_cache, self._call({}, len(start), 1, empty_cache, **inputs)[0, -1]
            if not np.isnan(reading[1]).any():
                key.readings[plain] = reading
        return reading

    def _call(
        self, inputs: dict[str, Any], columns: int, logit_count: int, cache: Any, **more: Any
    ) -> Logits:
        """Those of `inputs` that the model does not name are left out."""
        if self.rope.may_be_stale_at(columns):
            token = torch.zeros((1, 1), dtype=torch.long, device=self._model.device)
            self._model(input_ids=token, use_cache=False)
        inputs |= {
            "logits_to_keep": logit_count,
            "use_cache": cache is not None,
            self._cache_parameter: cache,
        }
        named = {name: value for name, value in inputs.items() if name in self._parameters}
        output = self._model(**named, **more)
        logits: Logits = output.logits[:, -logit_count:].float().cpu().numpy()
        return logits
