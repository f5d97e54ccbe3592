"""Hugging Face transformers: a model for the decoder, and a logits processor for `model.generate()`."""

from importlib.util import find_spec

if not (find_spec("torch") and find_spec("transformers")):
    raise ImportError("running a model needs torch and transformers: pip install 'maskwright[transformers]'")

from maskwright.integrations.transformers.logits_processor import LogitsProcessor
from maskwright.integrations.transformers.model import TransformersModel

__all__ = ["LogitsProcessor", "TransformersModel"]
