"""A model, from any of the forms in which a caller may give one."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from maskwright.decoding.decoder import Model


class Placement(NamedTuple):
    """Where and how a model that is given by its name is loaded. `None` leaves each to the default."""

    device: Any = None
    dtype: Any = None
    gpu_layers: int | None = None

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> Placement:
        """Removes them from `options`."""
        return cls(*(options.pop(name, None) for name in cls._fields))

    def allow_only(self, *names: str, reason: str) -> None:
        for name, value in self._asdict().items():
            if value is not None and name not in names:
                raise ValueError(f"{name} cannot apply, since {reason}")


def model_of(
    model: Any, placement: Placement | None = None, before_loading: Callable[[], None] = lambda: None
) -> Model:
    """`before_loading` is called once it is known that the packages for a named model are installed."""
    placement = placement or Placement()
    if isinstance(model, str | os.PathLike):
        return _named(os.fspath(model), placement, before_loading)
    placement.allow_only(reason="the model is loaded already")
    if hasattr(model, "logits"):
        loaded: Model = model
        return loaded
    if isinstance(model, getattr(sys.modules.get("llama_cpp"), "Llama", ())):
        from maskwright.integrations.llama_cpp import LlamaCppModel

        return LlamaCppModel(model)
    from maskwright.integrations.transformers import TransformersModel

    return TransformersModel(*model) if isinstance(model, tuple) else TransformersModel(model)


def _named(name: str, placement: Placement, before_loading: Callable[[], None]) -> Model:
    if name.lower().endswith(".gguf"):
        placement.allow_only(
            "gpu_layers", reason="a GGUF file has its own dtype, and is placed by its GPU layers"
        )
        from maskwright.integrations.llama_cpp import LlamaCppModel

        before_loading()
        return LlamaCppModel.from_file(name, gpu_layers=placement.gpu_layers)
    placement.allow_only("device", "dtype", reason="the model is no GGUF file; name a device instead")
    from maskwright.integrations.transformers import TransformersModel

    before_loading()
    return TransformersModel.from_pretrained(name, device=placement.device, dtype=placement.dtype)
