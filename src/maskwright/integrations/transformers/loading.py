"""Loads a model by its name, on a device and in a dtype."""

from __future__ import annotations

import os
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING

from maskwright.errors import printable
from maskwright.integrations.transformers.vision import can_see
from maskwright.vocabulary.model_files import files_of

_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16, "auto": "auto"}


def load_model(name: str | os.PathLike[str], device: Any, dtype: Any) -> Any:
    """`None` asks for the default. A mistake in either raises `ValueError` before anything is downloaded."""
    place = _device(device)
    if dtype is None:
        # Most CPUs emulate 16-bit arithmetic, slowly.
        dtype = "float32" if place.type == "cpu" else "auto"
    if dtype not in (*_DTYPES, *_DTYPES.values()):
        raise ValueError(f"dtype must be one of {', '.join(_DTYPES)}, not {dtype!r}")
    config = AutoConfig.from_pretrained(name)
    sees = can_see(config) and type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    loader: Any = AutoModelForImageTextToText if sees else AutoModelForCausalLM
    model = loader.from_pretrained(name, dtype=_DTYPES.get(dtype, dtype))
    # Offline, transformers does without a generation config that is not cached. This raises instead.
    files_of(os.fspath(name), cache_first=True)("generation_config.json")
    return model.to(place).eval()


def _device(given: Any) -> torch.device:
    if given is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.zeros(1, device=given).cpu()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        cause = str(error).partition("\n")[0].partition(". ")[0]
        advice = "name one such as cpu, cuda, cuda:1 or mps"
        raise ValueError(printable(f"cannot use the device {given!r} ({cause}); {advice}")) from None
    return torch.device(given)
