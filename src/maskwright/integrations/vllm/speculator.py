"""What a worker loads for the speculative method. Only vLLM imports this, once the method is chosen."""

from __future__ import annotations

from typing import Any

from vllm.v1.worker.gpu.spec_decode.speculator import BaseSpeculator


class Speculator(BaseSpeculator):  # type: ignore[misc]
    """Proposes nothing, since the drafts come with each step from the scheduler."""

    def __init__(self, vllm_config: Any, device: Any) -> None:
        self._width = vllm_config.num_speculative_tokens

    def init_cudagraph_manager(self, cudagraph_mode: Any) -> None:
        pass

    def capture(self) -> None:
        pass

    def propose(self, input_batch: Any, *args: Any, **kwargs: Any) -> Any:
        # vLLM's warm-up verifies these, so they must be real tokens.
        return input_batch.idx_mapping.new_zeros((input_batch.num_reqs, self._width))
