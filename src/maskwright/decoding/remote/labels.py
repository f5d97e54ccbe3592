"""Scores labels whole on a server, under the same prompts and by the same rules as a local model does.

`maskwright serve` does it itself. vLLM and SGLang tokenize a chat, and give the unmasked log probabilities of
the tokens that they are asked about. Each place in the tree of the labels' tokens is then a prompt for one
token, and the server's prefix cache reads the question only once.
"""

from __future__ import annotations

import asyncio
import functools
import math
from collections.abc import Awaitable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from maskwright.decoding.label_scores import LabelPrompts, Scores, Tokens, branches
from maskwright.decoding.options import Options
from maskwright.decoding.remote import wire
from maskwright.decoding.remote.connection import Card, Connection, Json
from maskwright.decoding.remote.messages import has_images
from maskwright.decoding.remote.replies import chat
from maskwright.decoding.remote.server import Refused
from maskwright.engine.grammar import Grammar
from maskwright.instruction import text_of, with_instruction

_Outcome = TypeVar("_Outcome")
_Edge = tuple[Tokens, int]
# vLLM takes at most 256 ids in a request, and each prompt in it is a sequence of the server's batch.
_EDGES_IN_A_REQUEST = 64
# A label is scored as the first thing that the model writes.
_WITHOUT_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}
_EMPTY_QUESTION = [{"role": "user", "content": ""}]


class CannotScore(ValueError):
    """Only a mask can choose among the labels here."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"labels cannot be scored, since {reason}; `generate` can still choose one")


class Scored(NamedTuple):
    probabilities: list[float]
    prompt_tokens: int


class RemoteLabels:
    def __init__(
        self, connection: Connection, card: Card, labels: tuple[str, ...], lists_labels: bool | None
    ) -> None:
        self._connection, self._card = connection, card
        self._labels, self._lists_labels = labels, lists_labels
        self._prompts: LabelPrompts | CannotScore | None = None
        self._priors: dict[tuple[str, str], Scores] = {}
        self._lock = asyncio.Lock()

    async def scored(self, messages: list[Json]) -> Scored:
        if self._card.host == wire.EMBEDDED:
            return await self._by_the_server(messages)
        if self._card.host not in ("vllm", "sglang"):
            raise CannotScore("the server is not vLLM, SGLang or `maskwright serve`")
        if has_images(messages):
            raise CannotScore("this server scores only a prompt of text")
        prompts = await self._prepared()
        asked, empty = [], []
        for instruction, paths in prompts.views:
            shown: list[Any] = with_instruction(messages, instruction)
            prompt = await self._tokens_of(shown)
            if instruction and len(prompt) + prompts.longest >= (self._card.context or math.inf):
                shown, prompt = messages, await self._tokens_of(messages)
            asked.append(await self._scores(prompt, paths))
            key = (instruction, prompts.for_empty_question("\n".join(map(text_of, shown))))
            async with self._lock:
                if key not in self._priors:
                    nothing = await self._tokens_of(with_instruction(_EMPTY_QUESTION, key[1]))
                    self._priors[key] = await self._scores(nothing, paths)
            empty.append(self._priors[key])
        return Scored(prompts.combined(asked, empty).tolist(), len(prompt))

    async def _by_the_server(self, messages: list[Json]) -> Scored:
        grammar = Grammar.from_choice(self._labels, for_writing=True)
        body = wire.fields_for(self._card, grammar, Options(), instruction=self._lists_labels)
        reply = await chat(self._connection, {**body, "messages": messages, **_WITHOUT_THINKING})
        found = reply.ending.get("labels") or {}
        if found.keys() != set(self._labels):
            raise CannotScore("they are too many for the server, or its model thinks before every answer")
        return Scored([found[label] for label in self._labels], reply.result().prompt_tokens)

    async def _prepared(self) -> LabelPrompts:
        """Worked out once, and so is a reason why it cannot be."""
        async with self._lock:
            if self._prompts is None:
                try:
                    self._prompts = await self._prepare()
                except CannotScore as error:
                    self._prompts = error
                except Refused as error:
                    self._prompts = CannotScore(str(error))
        if isinstance(self._prompts, CannotScore):
            raise self._prompts.with_traceback(None)
        return self._prompts

    async def _prepare(self) -> LabelPrompts:
        question = [{"role": "user", "content": self._labels[0]}]
        probe = {"model": self._card.model, "messages": question, "max_tokens": 8, "temperature": 0}
        if (await chat(self._connection, probe | _WITHOUT_THINKING)).reasoning:
            raise CannotScore("the model thinks before every answer")
        texts = list({text for label in self._labels for text in LabelPrompts.spellings(label)})
        found = await _together(self._tokenized({"prompt": text}) for text in texts)
        tokens = dict(zip(texts, map(tuple, found), strict=True))
        return LabelPrompts(self._labels, self._lists_labels, lambda text: [tokens[text]])

    async def _tokens_of(self, messages: list[Any]) -> list[int]:
        return await self._tokenized({"messages": messages, **_WITHOUT_THINKING})

    async def _tokenized(self, fields: Json) -> list[int]:
        body = {"model": self._card.model, "add_special_tokens": False, **fields}
        return await self._connection.post("../tokenize", body, lambda reply: list(reply["tokens"]))

    async def _scores(self, prompt: list[int], paths: list[list[Tokens]]) -> Scores:
        """The log probability of each label. One that begins a longer one does not get that one's share."""
        following = branches(paths, with_end=False)
        edges = sorted((prefix, token) for prefix, tokens in following.items() for token in tokens)
        step = _EDGES_IN_A_REQUEST
        parts = await _together(self._ask(prompt, edges[at : at + step]) for at in range(0, len(edges), step))
        found = dict(zip(edges, (score for part in parts for score in part), strict=True))

        def score(path: Tokens) -> float:
            going_on = sum(math.exp(found[path, token]) for token in following.get(path, ()))
            stopping = math.log(max(1 - going_on, np.finfo(np.float32).eps))
            return sum(found[path[:at], token] for at, token in enumerate(path)) + stopping

        return np.array([np.logaddexp.reduce(list(map(score, each))) for each in paths])

    async def _ask(self, prompt: list[int], edges: list[_Edge]) -> list[float]:
        prefixes, tokens = (list(dict.fromkeys(column)) for column in zip(*edges, strict=True))
        sequences = [[*prompt, *prefix] for prefix in prefixes]
        ask = self._ask_vllm if self._card.host == "vllm" else self._ask_sglang
        rows = dict(zip(prefixes, await ask(sequences, tokens), strict=True))
        scores = [rows[prefix].get(token, math.inf) for prefix, token in edges]
        if max(scores) > 1e-3:
            raise CannotScore("this server does not give the log probabilities of chosen tokens")
        return scores

    async def _ask_vllm(self, sequences: list[list[int]], tokens: list[int]) -> list[dict[int, float]]:
        def read(reply: Json) -> list[dict[int, float]]:
            choices = sorted(reply["choices"], key=lambda choice: choice["index"])
            rows = (choice["logprobs"]["top_logprobs"][0] for choice in choices)
            return [{int(name.removeprefix("token_id:")): row[name] for name in row} for row in rows]

        body = {"model": self._card.model, "prompt": sequences, "max_tokens": 1, "temperature": 0}
        body |= {"logprobs": 1, "logprob_token_ids": tokens, "return_tokens_as_token_ids": True}
        return await self._connection.post("/completions", body, read)

    async def _ask_sglang(self, sequences: list[list[int]], tokens: list[int]) -> list[dict[int, float]]:
        def read(reply: list[Json]) -> list[dict[int, float]]:
            rows = (each["meta_info"]["output_token_ids_logprobs"][0] for each in reply)
            return [{token: -math.inf if score is None else score for score, token, _ in row} for row in rows]

        body: Json = {"input_ids": sequences, "sampling_params": {"max_new_tokens": 1, "temperature": 0}}
        body |= {"return_logprob": True, "logprob_start_len": -1, "token_ids_logprob": tokens}
        # This route takes no model, so an adapter is named apart.
        body |= {"lora_path": self._card.model} if self._card.is_adapter else {}
        return await self._connection.post("../generate", body, read)


@functools.lru_cache(maxsize=32)
def labels_on(
    connection: Connection, card: Card, labels: tuple[str, ...], lists_labels: bool | None
) -> RemoteLabels:
    """Calls share the labels' tokens, and their scores for an empty question."""
    return RemoteLabels(connection, card, labels, lists_labels)


async def _together(parts: Iterable[Awaitable[_Outcome]]) -> list[_Outcome]:
    """As `asyncio.gather`, but one's error ends the others."""
    tasks = list(map(asyncio.ensure_future, parts))
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
