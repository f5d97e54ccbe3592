"""Stands in for the model alone, so that all the rest of vLLM runs on any machine.

`python -m tests.integrations.vllm.scripted serve ...` is vLLM's command line with this in place.
"""

import dataclasses
import random
import sys
from concurrent.futures import Future

import numpy as np
import torch
import vllm
from vllm.platforms import current_platform
from vllm.platforms.cpu import CpuPlatform

# The oldest releases do not take the platform from `VLLM_TARGET_DEVICE`, and have found none.
if not current_platform.is_cpu():
    current_platform.__class__ = CpuPlatform

from vllm.config import VllmConfig
from vllm.reasoning import ReasoningParserManager
from vllm.reasoning.basic_parsers import BaseThinkingReasoningParser
from vllm.v1 import kv_cache_interface
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.executor.abstract import Executor
from vllm.v1.outputs import DraftTokenIds, LogprobsTensors, ModelRunnerOutput

from maskwright.integrations.vllm.drafts import is_drafting

SERIES = vllm.__version_tuple__[:2]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EOS = 2
# Two of the model's special tokens play these parts.
THINK, END_THINK = "<jupyter_start>", "<jupyter_output>"
THINK_ID = 11


@ReasoningParserManager.register_module("scripted")
class Reasoning(BaseThinkingReasoningParser):
    start_token = THINK
    end_token = END_THINK


class EchoModel(Executor):
    """Wants to repeat its prompt token by token, and takes any allowed token where the mask forbids that.

    Like a real worker it keeps what it has sampled, so a refused token that stays there changes the output.
    """

    def _init_executor(self):
        self.requests, self.histories, self.drafts = {}, {}, {}
        self.batch = None
        self.fault = None
        """Given a request's id and output so far, a token to sample whatever the mask says, or None."""
        self.steps = self.idle_steps = self.accepted_drafts = 0

    @classmethod
    def supports_async_scheduling(cls):
        return True

    def collective_rpc(self, method, *args, **kwargs):
        if method == "compile_or_warm_up_model":
            return []
        spec = getattr(kv_cache_interface, "AttentionSpec" if SERIES >= (0, 35) else "FullAttentionSpec")(
            block_size=16, num_kv_heads=1, head_size=1, dtype=torch.float32
        )
        if method == "get_kv_cache_layer_configs":
            return [{"layer": FullAttentionManager.layer_config(spec)}]
        answers = {
            "get_supported_tasks": ("generate",),
            "get_kv_cache_spec": {"layer": spec},
            "get_supported_kv_cache_layouts": ["LBNHC"],
            "determine_available_memory": 2000 * spec.page_size_bytes,
        }
        return [answers.get(method)]

    def check_health(self):
        pass

    def execute_model(self, batch, non_block=False):
        for request_id in batch.finished_req_ids | (batch.preempted_req_ids or set()):
            self.drafts.pop(request_id, None)
        for request in batch.scheduled_new_reqs:
            self.requests[request.req_id] = request
            self.histories[request.req_id] = list(request.prefill_token_ids or ())[
                len(request.prompt_token_ids) :
            ]
        if SERIES < (0, 34):
            self._resume(batch.scheduled_cached_reqs)
        self.batch = batch
        self.idle_steps = 0 if batch.num_scheduled_tokens else self.idle_steps + 1
        assert self.idle_steps < 50_000, "the scheduler holds a request that it will never run"
        return _reply(None if batch.num_scheduled_tokens else _output([]), non_block)

    def _resume(self, cached):
        """As the older model runner does, which is not sent a preempted request anew."""
        for request_id, length in zip(cached.req_ids, cached.num_output_tokens, strict=True):
            if request_id in cached.resumed_req_ids:
                self.drafts.pop(request_id, None)
                del self.histories[request_id][length:]
                if length and self.vllm_config.scheduler_config.async_scheduling:
                    self.histories[request_id] = cached.all_token_ids[request_id][-length:]

    def _blocks_of(self, masks):
        ids = masks.structured_output_request_ids
        bits = np.unpackbits(masks.grammar_bitmask.view(np.uint8), axis=1, bitorder="little")
        assert bits.shape[1] == (self.model_config.get_vocab_size() + 31) // 32 * 32
        verified = "num_spec_tokens_for_verification" if SERIES >= (0, 36) else "num_speculative_tokens"
        sizes = [getattr(self.vllm_config, verified) + 1] * len(ids)
        if SERIES < (0, 33):
            sizes = [len(self.batch.scheduled_spec_decode_tokens.get(each, ())) + 1 for each in ids]
        assert len(bits) == sum(sizes)
        return dict(zip(ids, np.split(bits, np.cumsum(sizes[:-1], dtype=int)), strict=True))

    def sample_tokens(self, masks, non_block=False):
        self.steps += 1
        blocks = {} if masks is None else self._blocks_of(masks)
        output = _output(list(self.batch.num_scheduled_tokens))
        for request_id in output.req_ids:
            request = self.requests[request_id]
            if request.sampling_params.prompt_logprobs is not None and not self.histories[request_id]:
                output.prompt_logprobs_dict[request_id] = _logprobs(request.prompt_token_ids[1:])
            output.sampled_token_ids.append(self._sample(request_id, blocks.get(request_id)))
        return _reply(output, non_block)

    def take_draft_token_ids(self):
        return DraftTokenIds(list(self.drafts), [list(drafts) for drafts in self.drafts.values()])

    def _sample(self, request_id, masks):
        history, sampled = self.histories[request_id], []
        drafts = self.batch.scheduled_spec_decode_tokens.get(request_id, [])
        if not is_drafting(self.vllm_config):
            drafts = self.drafts.get(request_id, [])[: len(drafts)]
        for row, draft in enumerate([*drafts, None]):
            token = self.fault(request_id, history) if self.fault else None
            if token is None:
                token = self._choose(request_id, None if masks is None else masks[row])
            history.append(token)
            sampled.append(token)
            if token != draft:
                break
            self.accepted_drafts += 1
        ahead = range(len(history), len(history) + self.vllm_config.num_speculative_tokens)
        # Every seventh draft is wrong.
        self.drafts[request_id] = [self._wanted(request_id, at) + (at % 7 == 6) for at in ahead]
        return sampled

    def _wanted(self, request_id, position):
        prompt = self.requests[request_id].prompt_token_ids
        return prompt[position] if position < len(prompt) - (prompt[-1] == THINK_ID) else EOS

    def _choose(self, request_id, mask):
        history, params = self.histories[request_id], self.requests[request_id].sampling_params
        width = self.model_config.get_vocab_size()
        allowed = np.ones(width, bool) if mask is None else mask[:width].astype(bool)
        if params.allowed_token_ids:
            assert len(params.allowed_token_ids) <= 1024, "a real worker would stop the engine"
            allowed &= np.isin(np.arange(len(allowed)), params.allowed_token_ids)
        for *head, last in params.bad_words_token_ids or ():
            if not head or history[-len(head) :] == head:
                allowed[last] = False
        wanted = self._wanted(request_id, len(history))
        if wanted < width and allowed[wanted]:
            return wanted
        options = np.flatnonzero(allowed)
        return int(random.Random(f"{params.seed} {history}").choice(options)) if len(options) else 0


def _output(request_ids):
    if any(field.name == "req_id_to_index" for field in dataclasses.fields(ModelRunnerOutput)):
        return ModelRunnerOutput(request_ids, {each: index for index, each in enumerate(request_ids)})
    return ModelRunnerOutput(request_ids)


def _reply(value, non_block):
    future = Future()
    future.set_result(value)
    return future if non_block else value


def _logprobs(tokens):
    ids = torch.tensor(list(tokens))[:, None]
    return LogprobsTensors(ids, torch.zeros(ids.shape), torch.ones(len(ids), dtype=torch.int32))


# With no real worker, there is no device or runner to check.
type(current_platform).check_and_update_config = classmethod(lambda platform, config: None)
for check in ("_validate_model_runner", "_validate_v1_model_runner", "_validate_v2_model_runner"):
    setattr(VllmConfig, check, lambda config: None)

if __name__ == "__main__":
    from vllm.entrypoints.cli.main import main

    sys.argv += ["--distributed-executor-backend", "tests.integrations.vllm.scripted.EchoModel"]
    main()
