"""What every process of vLLM shares: names, settings and patches."""

from __future__ import annotations

import functools
import logging
from typing import Any

from maskwright.integrations.patching import Patches, find
from maskwright.integrations.vllm import versions
from maskwright.request.settings import Host, ServingSettings
from maskwright.vocabulary.vocabulary import build_encoder, vocabulary_for_logits

HOST = Host("MASKWRIGHT_VLLM_", "vllm_xargs", logging.getLogger("vllm.maskwright"))
BACKEND = "maskwright"
# Keys of an output's `trace_headers`, by which the engine core informs the front end. That counts recoveries,
# since it serves /metrics. It needs an output's mark early, since it may end the output at a stop string.
RECOVERIES_HEADER = "maskwright-recoveries"
MARK_HEADER = "maskwright-mark"


@functools.cache
def server_settings() -> ServingSettings:
    return ServingSettings.from_environment(HOST)


@functools.cache
def apply_patches(*groups: Patches) -> None:
    """Apply them all, once; or none, with a `ValueError`, if one does not fit this vLLM."""
    if mismatches := [mismatch for group in groups for mismatch in group.mismatches()]:
        raise ValueError(unsupported("; ".join(mismatches)))
    for group in groups:
        group.apply()


def apply_patches_that_fit(*groups: Patches) -> None:
    """For those that amend a part which not every release has."""
    for group in groups:
        if not any(group.mismatches()):
            apply_patches(group)


def installed_version() -> str:
    return str(find("vllm:__version__"))


def installed_series() -> versions.Series:
    return versions.series_of(installed_version()) or versions.NEWEST


def unsupported(why: str) -> str:
    return (
        f"the {BACKEND} backend cannot run on this vLLM, {installed_version()}: {why}. "
        f"Install vllm=={versions.name_of(versions.NEWEST)}.*, or choose another backend"
    )


def is_chosen(vllm_config: Any) -> bool:
    return bool(vllm_config.structured_outputs_config.backend == BACKEND)


@functools.lru_cache(maxsize=4)
def vocabulary_of(tokenizer: Any, width: int) -> Any:
    if tokenizer is None:
        return None
    vocab = vocabulary_for_logits(tokenizer, width)
    build_encoder(vocab)
    return vocab
