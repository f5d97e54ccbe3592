"""Which lengths of sequence get the same rotary position embeddings (RoPE) from transformers.

With long RoPE (Phi-3) and dynamic NTK scaling, transformers picks the frequencies for a whole forward pass by
its longest sequence: see `dynamic_rope_update` in its `modeling_rope_utils.py`. They change the keys and
values of every earlier token too. So two sequences can share a pass, or cached keys, only if each would get
the same frequencies by itself.
"""

from __future__ import annotations

from typing import Any

Frequencies = tuple[int, ...]
"""Equal for two lengths that get the same frequencies."""


class RopeScaling:
    def __init__(self, config: Any) -> None:
        parameters = getattr(config, "rope_parameters", None) or {}
        # Some models have one set of parameters for each type of layer.
        sets = [each for each in (parameters, *parameters.values()) if isinstance(each, dict)]
        # PhiMoE switches to its `long_mscale` at the same length, whatever the type of scaling.
        self._long_past = [
            each["original_max_position_embeddings"]
            for each in sets
            if each.get("rope_type") == "longrope" or "long_mscale" in each
        ]
        is_dynamic = any("dynamic" in each.get("rope_type", "") for each in sets)
        self._dynamic_past: int | None = config.max_position_embeddings if is_dynamic else None

    def frequencies_at(self, length: int) -> Frequencies:
        """Long RoPE has a set on each side of its threshold. Dynamic NTK has one for each length past it."""
        stretched_to = 0 if self._dynamic_past is None else max(length, self._dynamic_past)
        return (stretched_to, *(length > threshold for threshold in self._long_past))

    def may_be_stale_at(self, length: int) -> bool:
        """Whether the model must run a short pass before one of this length.

        Dynamic NTK keeps the frequencies of its longest pass so far, until a pass is below the threshold.
        """
        return self._dynamic_past is not None and length >= self._dynamic_past
