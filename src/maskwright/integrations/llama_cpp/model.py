"""A GGUF model, as the decoder needs it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
from llama_cpp.llama_chat_format import Jinja2ChatFormatter
from numpy.typing import NDArray

from maskwright.integrations.chat import checked_text, render_chat
from maskwright.integrations.llama_cpp.loading import load_llama
from maskwright.integrations.llama_cpp.logits_processor import vocabulary_of
from maskwright.integrations.llama_cpp.sequences import SequenceCache

# Memory for the whole context is taken at the start, and many models could take gigabytes.
_DEFAULT_LENGTH = 8192
# As many as the embedded server runs at once by default.
_SLOTS = 8


class LlamaCppModel:
    """Runs sequences in batches, in a context of its own beside that of `llama`, a `llama_cpp.Llama`.

    `max_length` is that context's tokens, and by default as many as `llama` has.
    """

    reads_in_chunks = True
    """A prompt costs about as much in several calls as in one."""

    def __init__(self, llama: Any, *, max_length: int | None = None) -> None:
        if llama.lora_path:
            raise ValueError(
                "a LoRA adapter would be left out; merge it into the file, or use LogitsProcessor"
            )
        if llama_cpp.llama_model_has_encoder(llama.model):
            raise TypeError("expected a causal language model, not one with an encoder")
        self.vocab = vocabulary_of(llama)
        self.max_length: int = max_length or llama.n_ctx()
        self.chat_template: str | None = llama.metadata.get("tokenizer.chat_template")
        has_state = llama_cpp.llama_model_is_recurrent(llama.model) or llama_cpp.llama_model_is_hybrid(
            llama.model
        )
        self.rewinds_cheaply: bool = not has_state
        """Whether a refused draft costs no more than its own tokens."""
        self._llama = llama
        self._cache = SequenceCache(llama, self.max_length, _SLOTS)
        names = {token_id: name for name, token_id in self.vocab.special_tokens.items()}
        start, end = (names.get(token_id, "") for token_id in (llama.token_bos(), llama.token_eos()))
        self._formatter = Jinja2ChatFormatter(self.chat_template or "", eos_token=end, bos_token=start)

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        *,
        max_length: int | None = None,
        gpu_layers: int | None = None,
        **settings: Any,
    ) -> LlamaCppModel:
        """Load a GGUF file. `settings` are those of `Llama`.

        If llama.cpp was built for a GPU, `gpu_layers` of the model's layers go there, and by default all.
        """
        if gpu_layers is not None:
            if type(gpu_layers) is not int or not -1 <= gpu_layers < 2**31:
                raise ValueError(f"gpu_layers must be a number of layers, or -1 for all, not {gpu_layers!r}")
            if gpu_layers > 0 and not llama_cpp.llama_supports_gpu_offload():
                raise ValueError(
                    "gpu_layers cannot apply, since llama-cpp-python finds no GPU or was built for none"
                )
            settings["n_gpu_layers"] = gpu_layers
        file = Path(path).expanduser()
        if not file.is_file():
            raise FileNotFoundError(f"there is no file {os.fspath(path)!r}")
        # The `Llama`'s own context is never used, so it is made small.
        llama = load_llama(file, {"n_gpu_layers": -1, "verbose": False, **settings, "n_ctx": 32})
        trained = llama_cpp.llama_model_n_ctx_train(llama.model)
        return cls(llama, max_length=max_length or min(trained, _DEFAULT_LENGTH))

    def encode_prompt(self, text: str) -> list[int]:
        """A user's message in the chat template, or as it stands if the model has none."""
        if self.chat_template:
            return self.encode_chat([{"role": "user", "content": text}])
        return self.encode_text(text)

    def encode_text(self, text: str) -> list[int]:
        """A prompt as it stands, with the tokenizer's start token if it has one."""
        return self._tokenize(text, add_start=True)

    def encode_chat(
        self,
        messages: Sequence[Mapping[str, Any]],
        tools: Sequence[Mapping[str, Any]] | None = None,
        **template_arguments: Any,
    ) -> list[int]:
        """Messages in the model's chat template, up to where the assistant's reply starts."""
        if not self.chat_template:
            raise ValueError("the model has no chat template; give the prompt as plain text")
        formatter: Any = partial(self._formatter, tools=tools or None, **template_arguments)
        text = render_chat(lambda chat: formatter(messages=chat).prompt, messages)
        return self._tokenize(text, add_start=False)

    def logits(self, sequences: list[list[int]], /) -> NDArray[np.float32]:
        """One row for each sequence: the logits of the token that follows it."""
        return self._cache.logits([tuple(sequence) for sequence in sequences])

    def _tokenize(self, text: str, *, add_start: bool) -> list[int]:
        return list(self._llama.tokenize(checked_text(text).encode(), add_bos=add_start, special=True))
