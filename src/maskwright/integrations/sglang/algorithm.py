"""The speculative algorithm `MASKWRIGHT`: its traits, and the server's arguments that follow from it."""

from __future__ import annotations

from typing import Any

from sglang.srt.speculative.spec_registry import CustomSpecAlgo

from maskwright.integrations.patching import find
from maskwright.integrations.sglang.common import BACKEND
from maskwright.request.drafts import DEFAULT_DRAFTS

_NAME = f"--speculative-algorithm {BACKEND.upper()}"
# What SGLang gives its own algorithms, whose buffers grow with it.
_RUNNING_REQUESTS = 48


class Algorithm(CustomSpecAlgo):  # type: ignore[misc]
    def is_ngram(self) -> bool:
        """SGLang's name for drafts that come from the host, with no model of their own."""
        return True

    def has_draft_kv(self) -> bool:
        return False

    def handle_server_args(self, server_args: Any) -> None:
        if server_args.grammar_backend != BACKEND:
            raise ValueError(f"{_NAME} drafts from the backend of that name; add --grammar-backend {BACKEND}")
        if server_args.pp_size > 1:
            raise ValueError(f"{_NAME} does not support pipeline parallelism")
        if find("sglang.srt.arg_groups.speculative_hook:attn_dp_enabled_of")(server_args):
            raise ValueError(f"{_NAME} does not support data-parallel attention")
        # SGLang counts the last verified token among the drafts.
        width = server_args.speculative_num_draft_tokens
        if width is None:
            width = server_args.speculative_num_draft_tokens = DEFAULT_DRAFTS + 1
        if width < 2:
            raise ValueError(f"{_NAME} needs --speculative-num-draft-tokens of 2 or more, and not {width}")
        server_args.speculative_num_steps, server_args.speculative_eagle_topk = width - 1, 1
        server_args.enable_mixed_chunk = False
        if server_args.max_running_requests is None:
            server_args.max_running_requests = _RUNNING_REQUESTS
        if server_args.device == "cpu":
            server_args.disable_overlap_schedule = True

    def build_disagg_draft_input(self, batch: Any, last_tokens_tensor: Any, future_map: Any) -> Any:
        build = find("sglang.srt.speculative.ngram_disaggregation:build_ngram_disagg_draft_input")
        return build(batch, last_tokens_tensor, future_map)
