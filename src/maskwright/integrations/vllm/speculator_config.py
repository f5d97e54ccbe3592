"""The speculative method's config, which every process loads. Only vLLM imports this, once it is chosen."""

from __future__ import annotations

from typing import Any

from vllm.v1.worker.gpu.spec_decode.speculator_config import SpeculatorConfig

from maskwright.integrations.vllm.common import BACKEND
from maskwright.request.drafts import DEFAULT_DRAFTS


class DraftsConfig(SpeculatorConfig):  # type: ignore[misc]
    speculator_class = f"{__package__}.speculator.Speculator"

    @classmethod
    def configure(cls, spec: Any) -> None:
        if spec.target_parallel_config.pipeline_parallel_size > 1:
            raise ValueError(f"the speculative method {BACKEND} does not support pipeline parallelism")
        if spec.model is not None:
            raise ValueError(f"the speculative method {BACKEND} drafts from the constraint; drop `model`")
        spec.model = BACKEND
        if spec.num_speculative_tokens is None:
            spec.num_speculative_tokens = DEFAULT_DRAFTS
        super().configure(spec)
