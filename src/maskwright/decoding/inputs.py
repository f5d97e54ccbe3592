"""A model, from any of the forms in which a caller may give one."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from maskwright.decoding.decoder import Model


def model_of(model: Any, before_loading: Callable[[], None] = lambda: None) -> Model:
    """`before_loading` is called once it is known that the packages for a named model are installed."""
    if hasattr(model, "logits"):
        loaded: Model = model
        return loaded
    if isinstance(model, str | os.PathLike) and os.fspath(model).lower().endswith(".gguf"):
        from maskwright.integrations.llama_cpp import LlamaCppModel

        before_loading()
        return LlamaCppModel.from_file(model)
    if isinstance(model, getattr(sys.modules.get("llama_cpp"), "Llama", ())):
        from maskwright.integrations.llama_cpp import LlamaCppModel

        return LlamaCppModel(model)
    from maskwright.integrations.transformers import TransformersModel

    if isinstance(model, str | os.PathLike):
        before_loading()
        return TransformersModel.from_pretrained(model)
    return TransformersModel(*model) if isinstance(model, tuple) else TransformersModel(model)
