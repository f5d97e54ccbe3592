"""In the process that takes requests, online or offline: their admission."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from typing import Any, TypeVar

from maskwright.engine.matcher import allows_leading_space
from maskwright.errors import GrammarError
from maskwright.integrations.patching import Patches, find
from maskwright.integrations.vllm.admitted import Admitted, decide_on, is_admitted, structured_fields
from maskwright.integrations.vllm.common import BACKEND, HOST, is_chosen, server_settings
from maskwright.integrations.vllm.failures import client_error, http_error
from maskwright.request import compile_queue, compiles
from maskwright.request.constraint import RequestError
from maskwright.request.fields import find_in_parameters
from maskwright.request.turns import QueueFull

Result = TypeVar("Result")

patches = Patches(
    {
        "vllm.v1.engine.input_processor:InputProcessor": "generation_config_fields renderer",
        "vllm.sampling_params:SamplingParams": "all_stop_token_ids bad_words_token_ids",
        "vllm.sampling_params:StructuredOutputsParams": "_backend",
    }
)


@contextmanager
def as_bad_request() -> Iterator[None]:
    try:
        yield
    except compiles.OverQuota as error:
        raise http_error(str(error), HTTPStatus.TOO_MANY_REQUESTS) or client_error(str(error)) from None
    except GrammarError as error:
        parameter = error.field if isinstance(error, RequestError) else "structured_outputs"
        raise client_error(str(error), parameter) from None


@contextmanager
def resending_media_if_refused(processor: Any, prompts: Iterable[Any]) -> Iterator[None]:
    """Rendering notes a prompt's images as sent to the engine, so a retry would leave them out and fail."""
    try:
        yield
    except Exception:
        if forget := getattr(processor.renderer, "queue_mm_cache_invalidations", None):
            forget([each for prompt in prompts for each in _media_hashes(prompt)])
        raise


def _media_hashes(prompt: Any) -> Iterator[str]:
    if isinstance(prompt, dict):
        for hashes in prompt.get("mm_hashes", {}).values():
            yield from hashes
        for part in ("encoder_prompt", "decoder_prompt"):
            yield from _media_hashes(prompt.get(part))


def needs_admission(processor: Any, params: Any) -> bool:
    has_constraint = getattr(params, "structured_outputs", None) is not None
    return has_constraint and is_chosen(processor.vllm_config) and not is_admitted(params)


def admit(processor: Any, params: Any, prompt: Any = None) -> Any:
    """A copy of `params` that carries its decision and its grammar, once that is known to have an output."""
    model, config, tokenizer = (
        processor.model_config,
        processor.structured_outputs_config,
        processor.tokenizer,
    )
    with as_bad_request():
        admitted = Admitted.decide(params, processor.vllm_config)._replace(drops_leading_space=True)
        # vLLM checks parameters and adds the model's end tokens only later, but we need both now.
        final = copy.copy(params)
        final.structured_outputs = None
        final = copy.deepcopy(final)
        final.verify(model, processor.speculative_config, config, tokenizer)
        final.update_from_generation_config(
            processor.generation_config_fields, processor.renderer.get_eos_token_id()
        )
        final.update_from_tokenizer(tokenizer)
        prompt_length = len(prompt.get("prompt_token_ids") or ()) if isinstance(prompt, dict) else 0
        if prompt_length < model.max_model_len:
            matcher = admitted.requirements(final, tokenizer, model.max_model_len - prompt_length).check()
            admitted = admitted._replace(drops_leading_space=allows_leading_space(matcher))
    if params.stop and config.reasoning_parser and not config.enable_in_reasoning:
        parser = find("vllm.reasoning:ReasoningParserManager").get_reasoning_parser(config.reasoning_parser)
        admitted = admitted._replace(reasoning_end=parser(tokenizer).reasoning_end_str)
    carrier = copy.copy(params)
    # The source stays here, since the engine's transport cannot hold every number or string.
    carrier.structured_outputs = type(params.structured_outputs)(grammar="(compiled)")
    carrier.extra_args = {**(params.extra_args or {}), **admitted.as_arguments()}
    # Our masks apply these and add the end tokens, which could take the list past vLLM's limit of 1,024.
    carrier.allowed_token_ids = None
    return carrier


async def tell_guard(params: Any) -> None:
    """Have the guard, if there is one, count the constraint that is about to be compiled."""
    fields = structured_fields(params.structured_outputs)
    with as_bad_request():
        await compiles.announce(find_in_parameters(fields, params.extra_args or {}, HOST))


async def admit_off_loop(processor: Any, params: Any, prompt: Any = None) -> Any:
    """vLLM calls `process_inputs` on the event loop, where a compile would stall every stream."""
    await tell_guard(params)
    return await compile_off_loop(partial(admit, processor, params, prompt))


async def compile_off_loop(work: Callable[[], Result]) -> Result:
    """`work` may be run several times, as `compile_queue.run` says."""
    try:
        return await compile_queue.run(work, server_settings().max_compile_queue)
    except QueueFull as error:
        raise http_error(str(error), error.status) or client_error(str(error)) from None


@patches.around("vllm.sampling_params:SamplingParams._validate_structured_outputs")
def _validate(
    original: Any, self: Any, model_config: Any, structured_outputs_config: Any, tokenizer: Any
) -> None:
    ours = (
        self.structured_outputs is not None and getattr(structured_outputs_config, "backend", None) == BACKEND
    )
    # vLLM has its own refusal for the last two.
    if not ours or model_config.is_diffusion or tokenizer is None:
        original(self, model_config, structured_outputs_config, tokenizer)
        return
    if not is_admitted(self):
        with as_bad_request():
            decide_on(self, structured_outputs_config).compile()
    self.structured_outputs._backend = BACKEND


@patches.around("vllm.v1.engine.input_processor:InputProcessor.process_inputs")
def _process_inputs(
    original: Any, self: Any, request_id: str, prompt: Any, params: Any, *args: Any, **kwargs: Any
) -> Any:
    if needs_admission(self, params):
        with resending_media_if_refused(self, [prompt]):
            params = admit(self, params, prompt)
    return original(self, request_id, prompt, params, *args, **kwargs)


@patches.around("vllm.v1.engine.async_llm:AsyncLLM.add_request")
async def _add_request(
    original: Any, self: Any, request_id: str, prompt: Any, params: Any, *args: Any, **kwargs: Any
) -> Any:
    if needs_admission(self.input_processor, params):
        with resending_media_if_refused(self.input_processor, [prompt]):
            params = await admit_off_loop(self.input_processor, params, prompt)
    return await original(self, request_id, prompt, params, *args, **kwargs)
