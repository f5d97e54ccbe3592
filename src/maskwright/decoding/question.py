"""A prompt as the caller gave it, and its tokens in each form in which the model gets to see it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from maskwright.instruction import after_thought, user_text, with_instruction
from maskwright.integrations.chat import refuse_all_but_text, token_ids
from maskwright.request.policy import leaves_room

Prompt = str | Sequence[Mapping[str, Any]] | Sequence[int]


class Question(NamedTuple):
    prompt: Any
    """A text, chat messages or token ids."""
    encode: Callable[[Any], list[int]]
    context: int | None
    chats: bool = False
    """`encode` takes chat messages, even if the prompt is a text."""
    ends_replies: bool = False
    """The model ends a free reply by itself, as one with a chat template does."""

    @classmethod
    def put_to(cls, model: Any, prompt: Prompt) -> Question:
        """A text is a user's message, if the model has a chat template."""

        def encode(given: Any) -> Any:
            if isinstance(given, str):
                return getattr(model, "encode_prompt", model.vocab.encode)(given)
            return model.encode_chat(given)

        if isinstance(prompt, str):
            has_template = bool(getattr(model, "chat_template", hasattr(model, "encode_prompt")))
            return cls(
                prompt, encode, model.max_length, has_template and hasattr(model, "encode_chat"), has_template
            )
        listed: list[Any] = list(prompt)
        refuse_several(listed)
        if _is_ids(listed):
            return cls(token_ids(listed), list, model.max_length)
        refuse_all_but_text(listed, or_images=getattr(model, "takes_images", False))
        if not hasattr(model, "encode_chat"):
            raise TypeError("the model has no encode_chat method, so give the prompt as text or token ids")
        return cls(listed, encode, model.max_length, chats=True, ends_replies=True)

    @property
    def is_ids(self) -> bool:
        """Nothing can be added to token ids."""
        return _is_ids(self.prompt)

    @property
    def text(self) -> str:
        """What the user wrote."""
        return "" if self.is_ids else user_text(self.prompt)

    def tokens(self, instruction: str = "", max_tokens: int | None = None) -> list[int]:
        """With the instruction, if the context then has room for the answer."""
        plain = list(self.encode(self.prompt))
        if not instruction or self.is_ids:
            return plain
        instructed = list(self.encode(with_instruction(self.prompt, instruction)))
        return instructed if leaves_room(len(plain), len(instructed), self.context, max_tokens) else plain

    def after(self, thought: str) -> Question:
        is_a_turn = self.chats and isinstance(self.prompt, str)
        prompt = [{"role": "user", "content": self.prompt}] if is_a_turn else self.prompt
        return self._replace(prompt=after_thought(prompt, thought))


def refuse_several(prompt: Any) -> None:
    if (
        isinstance(prompt, list | tuple)
        and prompt
        and all(isinstance(each, str | list | tuple) for each in prompt)
    ):
        raise TypeError(
            "this is a list of prompts, where one prompt is expected; for many, use generate_many"
        )


def _is_ids(prompt: Any) -> bool:
    return not isinstance(prompt, str) and not any(isinstance(item, Mapping) for item in prompt)
