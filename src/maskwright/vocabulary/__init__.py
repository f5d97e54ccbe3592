"""The bytes of a model's tokens, read from any common tokenizer."""

from maskwright.vocabulary.vocabulary import Vocabulary

__all__ = ["Vocabulary"]
