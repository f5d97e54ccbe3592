"""Shows a model its constraint. A mask makes output valid; only the prompt can say what the fields mean."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, overload

from maskwright.cache.compilation import Compilation, HasCompilation, compilation_of
from maskwright.frontends.instructions import after_reasoning
from maskwright.limits import DEFAULT_LIMITS, Work

_FOLLOW_UP = "Give your final answer to my last question."


def instruction_for(constraint: Any) -> str:
    """A few lines that tell a model what to write, or `""` if there is nothing useful to say.

    `constraint` is a `Grammar`, a JSON Schema, a pydantic class or a list of choices. Put the lines before
    the question, as `generate` does.
    """
    if isinstance(constraint, HasCompilation):
        grammar = compilation_of(constraint)
    else:
        kind = "choice" if isinstance(constraint, (list, tuple)) else "json_schema"
        grammar = Compilation(kind, constraint, {}, DEFAULT_LIMITS)
    return _instruction(grammar)


def _instruction(grammar: Compilation) -> str:
    recipe = _answer_in(grammar).recipe
    instruction = recipe.front_end.instruction(recipe.source, recipe.options, Work(grammar.limits))
    if not grammar.recipe.front_end.answers_with_its_part:
        return instruction
    return after_reasoning(instruction, grammar.recipe.front_end.with_defaults(grammar.recipe.options)["end"])


def instruction_if(wanted: bool | None, grammar: HasCompilation | Compilation | None) -> str:
    """The instruction to add to the prompt. A list of choices gets none unless the caller asks.

    Shown such a list, some small models take its first label, and are right less often than with none.
    """
    if grammar is None or wanted is False:
        return ""
    compilation = grammar if isinstance(grammar, Compilation) else compilation_of(grammar)
    is_list = _answer_in(compilation).recipe.front_end.is_only_labels
    return "" if is_list and wanted is None else _instruction(compilation)


def user_text(prompt: str | Sequence[Mapping[str, Any]]) -> str:
    """A text, or what the user wrote in a chat, with a newline between messages."""
    if isinstance(prompt, str):
        return prompt
    return "\n".join(text_of(message) for message in prompt if message.get("role") == "user")


def text_of(message: Mapping[str, Any]) -> str:
    content = message.get("content") or ""
    parts = content if isinstance(content, list | tuple) else [content]
    texts = (part.get("text") if isinstance(part, Mapping) else part for part in parts)
    return "\n".join(text for text in texts if isinstance(text, str))


def after_thought(prompt: str | Sequence[Mapping[str, Any]], thought: str) -> str | list[Mapping[str, Any]]:
    """The prompt, the model's free reply to it, and a request for the answer that this reply has reached."""
    if isinstance(prompt, str):
        return f"{prompt}\n\n{thought}\n\n{_FOLLOW_UP}"
    return [*prompt, {"role": "assistant", "content": thought}, {"role": "user", "content": _FOLLOW_UP}]


def after_objection(
    chat: Sequence[Mapping[str, Any]], answer: str, objection: str
) -> list[Mapping[str, Any]]:
    """The chat, an answer that was refused, and a request for a better one."""
    request = f"That will not do, since {objection}. Correct your answer."
    return [*chat, {"role": "assistant", "content": answer}, {"role": "user", "content": request}]


def _last_question(messages: Sequence[Mapping[str, Any]]) -> int | None:
    return next((at for at in reversed(range(len(messages))) if messages[at].get("role") == "user"), None)


def _answer_in(grammar: Compilation) -> Compilation:
    while grammar.recipe.front_end.answers_with_its_part:
        grammar = grammar.parts[0]
    return grammar


@overload
def with_instruction(prompt: str, instruction: str) -> str: ...
@overload
def with_instruction(prompt: Sequence[Mapping[str, Any]], instruction: str) -> list[Mapping[str, Any]]: ...
def with_instruction(
    prompt: str | Sequence[Mapping[str, Any]], instruction: str
) -> str | list[Mapping[str, Any]]:
    """A text, or chat messages, with `instruction` just before the last thing that the user asked.

    After the question, it makes a small model copy the examples in the descriptions and forget the question.
    Not every chat template has a system role, so that is not used.
    """
    if isinstance(prompt, str):
        return f"{instruction}\n\nRequest: {prompt}" if instruction else prompt
    messages = list(prompt)
    asked = _last_question(messages)
    if not instruction:
        return messages
    if asked is None:
        return [*messages, {"role": "user", "content": instruction}]
    content = messages[asked].get("content") or ""
    if isinstance(content, str):
        content = with_instruction(content, instruction)
    else:
        # An image is a part of the question, so it too comes after the instruction.
        parts = content if isinstance(content, list | tuple) else [content]
        content = [{"type": "text", "text": with_instruction("", instruction)}, *parts]
    messages[asked] = {**messages[asked], "content": content}
    return messages
