"""A model and a prompt, from any of the forms in which a caller may give them."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from maskwright.decoding.decoder import Model
from maskwright.instruction import with_instruction
from maskwright.integrations.chat import refuse_all_but_text
from maskwright.request.policy import leaves_room

Prompt = str | Sequence[Mapping[str, Any]] | Sequence[int]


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


def token_ids(model: Any, prompt: Any, instruction: str = "", max_tokens: int | None = None) -> list[int]:
    """A text or a chat gets the instruction, if the context then has room for the answer. Ids never do."""
    if not isinstance(prompt, str) and not any(isinstance(item, Mapping) for item in prompt):
        return list(prompt)
    if not isinstance(prompt, str):
        refuse_all_but_text(prompt)
    plain = _encode(model, prompt)
    if not instruction:
        return plain
    instructed = _encode(model, with_instruction(prompt, instruction))
    return instructed if leaves_room(len(plain), len(instructed), model.max_length, max_tokens) else plain


def _encode(model: Any, prompt: Any) -> list[int]:
    if isinstance(prompt, str):
        return list(getattr(model, "encode_prompt", model.vocab.encode)(prompt))
    if not hasattr(model, "encode_chat"):
        raise TypeError("the model has no encode_chat method, so give the prompt as text or token ids")
    return list(model.encode_chat(prompt))
