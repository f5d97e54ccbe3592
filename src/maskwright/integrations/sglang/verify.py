"""Verifies a chain of drafts for each request, with the sampler that SGLang uses without drafts.

Each row is sampled as if its drafts had been, and the drafts stand as far as the samples equal them. So every
token is an ordinary sample. SGLang's own verification ignores `min_p`, and on some devices the temperature.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import torch
from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from sglang.srt.sampling.host_verify_tree import HostVerifyTree
from sglang.srt.sampling.verify_accept import BlockAccept
from sglang.srt.speculative.ngram_info import NgramVerifyInput

_PER_REQUEST = ("temperatures", "top_ps", "top_ks", "min_ps", "sampling_seeds")


class Chains:
    """One step's `width` rows for each request: its last token, its drafts, and padding."""

    def __init__(self, last_tokens: Any, drafts: Sequence[list[int]], width: int, lengths: Any) -> None:
        """`lengths` counts each request's tokens before its last."""
        self.width, self._lengths = width, lengths
        # No sample equals the padding. The model reads token 0 in its place.
        self._on_host = torch.tensor([[0, *tokens, *[-1] * width][:width] for tokens in drafts])
        self._drafts = self._on_host.to(lengths.device, non_blocking=True)
        self.tokens = self._drafts.clamp(min=0)
        self.tokens[:, 0] = last_tokens
        self.positions = (lengths[:, None] + torch.arange(width, device=lengths.device)).flatten()

    def tree(self) -> Any:
        """For SGLang's walk that fills the masks. It ends with each request's drafts."""
        children = torch.arange(1, self.width + 1).where(self._on_host.roll(-1, 1) >= 0, -1)
        children[:, -1] = -1
        return HostVerifyTree.from_host(children, torch.full_like(children, -1), self._on_host)

    def verify_input(self, lengths_on_host: Sequence[int]) -> Any:
        """For the attention backends. A CPU's takes a mask of the new rows alone."""
        device, width = self.tokens.device, self.width
        masks = [
            torch.ones(width, length + width, dtype=torch.bool, device=device).tril_(length).flatten()
            for length in ([0] * len(self.tokens) if device.type == "cpu" else lengths_on_host)
        ]
        children = torch.arange(1, width + 1, device=device).repeat(len(self.tokens), 1)
        children[:, -1] = -1
        return NgramVerifyInput(
            draft_token=self.tokens.flatten(),
            custom_mask=torch.cat(masks),
            positions=self.positions,
            retrieve_index=torch.arange(self.tokens.numel(), device=device).view_as(self.tokens),
            retrieve_next_token=children,
            retrieve_next_sibling=torch.full_like(children, -1),
            draft_token_num=width,
        )

    def accept(self, sampler: Any, logits: Any, sampling_info: Any) -> Any:
        """The sampler may overwrite `logits`."""
        per_row = {
            name: value.repeat_interleave(self.width, dim=0)
            for name in _PER_REQUEST
            if (value := getattr(sampling_info, name)) is not None
        }
        rows_info = dataclasses.replace(sampling_info, **per_row)
        sampled = sampler(LogitsProcessorOutput(logits), rows_info, False, [], [], self.positions)
        sampled = sampled.to(torch.int32).view_as(self.tokens)
        accepted = (sampled[:, :-1] == self._drafts[:, 1:]).cumprod(1).sum(1)
        return BlockAccept(
            tokens=sampled,
            accept_lens=(accepted + 1).to(torch.int32),
            num_correct_drafts=accepted,
            bonus_tokens=sampled.gather(1, accepted[:, None])[:, 0],
            new_seq_lens=self._lengths + accepted + 1,
        )
