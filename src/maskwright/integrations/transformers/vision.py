"""Carries a prompt's images inside its token ids, from `encode_chat` to the forward pass that reads them.

A processor writes the same placeholder token for every image, so ids alone would take one image for another.
Each placeholder is therefore an `ImageToken`: an `int` with the placeholder's value, which also holds the
images. The caches see a negative number in its place, the `ImageKey`, which is a hash of the images.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, cast
from weakref import WeakValueDictionary

import torch
from transformers import AutoProcessor

from maskwright.integrations import images


class Readings(dict[tuple[int, ...], Any]):
    """What the model made of some images, for each start of a prompt with them.

    Reading an image costs far more than its tokens, so this is kept for as long as any prompt holds them.
    """


class ImageKey(int):
    """Stands for all the images of one prompt, which the model reads in one pass."""

    end: int
    """The length of the prompt up to its last placeholder."""
    shift: int
    """What the model adds to the position of each later token. Qwen's counts an image by its longer side."""
    placeholder: int
    readings: Readings
    process: Callable[[], Any]
    """Gives the model's inputs. They can take 50 MB for a small file, so a waiting prompt keeps none."""

    def inputs_for(self, start: Sequence[int]) -> Any:
        """For a sequence that begins as the prompt does, and is at least `end` long."""
        inputs = self.process()
        prompt = inputs["input_ids"]
        ids = [self.placeholder if token == self else token for token in start]
        if ids[: self.end] != prompt[0, : self.end].tolist():
            raise ValueError("the token ids of a prompt with images were changed; only add ids to their end")
        for name, value in list(inputs.items()):
            if name.endswith("token_type_ids"):
                inputs[name] = torch.nn.functional.pad(value, (0, len(ids) - prompt.shape[1]))
        inputs["input_ids"] = torch.tensor([ids])
        inputs["attention_mask"] = torch.ones_like(inputs["input_ids"])
        return inputs


class ImageToken(int):
    key: ImageKey


def with_image_keys(sequence: Sequence[int]) -> tuple[int, ...]:
    return tuple(token.key if type(token) is ImageToken else token for token in sequence)


def images_in(sequence: Sequence[int]) -> ImageKey | None:
    """`sequence` is what `with_image_keys` gave."""
    least = min(sequence, default=0)
    return least if isinstance(least, ImageKey) else None


def can_see(config: Any) -> bool:
    """Whether a model takes images in the place of tokens. Llama 3.2's attends to them from every token."""
    has_placeholder = getattr(config, "image_token_id", None) is not None
    is_crossed = hasattr(config.get_text_config(decoder=True), "cross_attention_layers")
    return (
        has_placeholder and hasattr(config, "vision_config") and not (is_crossed or config.is_encoder_decoder)
    )


class Vision:
    """Without `processor`, the one beside the weights is loaded when it is first needed."""

    def __init__(self, model: Any, processor: Any = None) -> None:
        self._model = model
        self._given = processor
        self._readings: WeakValueDictionary[int, Readings] = WeakValueDictionary()

    @cached_property
    def processor(self) -> Any:
        loader: Any = AutoProcessor
        return self._given or loader.from_pretrained(self._model.name_or_path)

    @cached_property
    def chat_template(self) -> str | None:
        """Some models have one only in their processor's files. Plain text must work without those."""
        with suppress(ImportError, OSError, ValueError):
            return cast("str | None", self.processor.chat_template)
        return None

    def encode(self, text: str, sources: Sequence[images.Source]) -> list[int]:
        """`text` is a whole prompt, with the chat template's mark for each image."""
        process = partial(self._process, text, sources)
        inputs, placeholder = process(), self._model.config.image_token_id
        ids = inputs["input_ids"][0].tolist()
        if placeholder not in ids or ids[-1] == placeholder:
            raise ValueError("the model's chat template does not show an image in such a message")
        key = ImageKey(-1 - int.from_bytes(images.digest_of(sources), "big"))
        key.end, key.shift = len(ids) - ids[::-1].index(placeholder), self._shift(inputs)
        key.placeholder, key.process = placeholder, process
        key.readings = self._readings.setdefault(int(key), Readings())
        token = ImageToken(placeholder)
        token.key = key
        return [token if each == placeholder else each for each in ids]

    def _process(self, text: str, sources: Sequence[images.Source]) -> Any:
        processor, pixels = self.processor, [images.decoded(sources)]
        try:
            return processor(text=[text], images=pixels, add_special_tokens=False, return_tensors="pt")
        except Exception as error:  # Each model has a processor of its own.
            raise ValueError(f"the model's processor refused the images: {error}") from error

    def _shift(self, inputs: Any) -> int:
        place = getattr(self._model.base_model, "get_rope_index", None)
        if place is None:
            return 0
        names = inspect.signature(place).parameters
        return int(place(**{name: value for name, value in inputs.items() if name in names})[1])
