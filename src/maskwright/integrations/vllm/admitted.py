"""Reads a request from vLLM's `SamplingParams`, and carries the decision in them to the engine core."""

from __future__ import annotations

import dataclasses
import json
from typing import Any, NamedTuple

from maskwright.engine.grammar import Grammar
from maskwright.integrations.vllm.common import HOST, server_settings, vocabulary_of
from maskwright.limits import Limits
from maskwright.request.admission import Requirements
from maskwright.request.fields import read_parameters
from maskwright.request.fields.vllm import json_options
from maskwright.request.policy import Decision, decide
from maskwright.request.settings import ServingSettings

# Keys of `extra_args`. Their values are bytes, which no client can send.
_GRAMMAR, _TERMS = "_maskwright_grammar", "_maskwright_terms"


def structured_fields(structured_outputs: Any) -> dict[str, Any] | None:
    """vLLM's `StructuredOutputsParams`, with the keys that it has in a request."""
    if structured_outputs is None:
        return None
    return {name: value for name, value in vars(structured_outputs).items() if name[0] != "_"}


def decide_on(params: Any, structured_outputs_config: Any) -> Decision:
    fields, budget = (
        structured_fields(params.structured_outputs),
        getattr(params, "thinking_token_budget", None),
    )
    request = read_parameters(fields, params.extra_args or {}, HOST, budget)
    return decide(request, server_settings(), json_options(vars(structured_outputs_config)))


def is_admitted(params: Any) -> bool:
    return isinstance((params.extra_args or {}).get(_TERMS), bytes)


class Admitted(NamedTuple):
    """All that the engine core and the detokenizer need of a request. Their own settings may differ."""

    grammar: Grammar
    decision: Decision
    logits_width: int
    allowed_ids: list[int] | None
    drops_leading_space: bool = False
    """The first token's leading space is the tokenizer's dummy, and the detokenizer leaves it out."""
    reasoning_end: str | None = ""
    """The text after which the match starts, as `StopFollower` takes it."""

    @classmethod
    def decide(cls, params: Any, vllm_config: Any) -> Admitted:
        """Decide on a request that has a constraint, and compile that."""
        decision = decide_on(params, vllm_config.structured_outputs_config)
        grammar = decision.compile()
        assert grammar is not None
        if _is_prefill_alone(params, vllm_config):
            decision = decision.for_prefill()
        return cls(grammar, decision, vllm_config.model_config.get_vocab_size(), params.allowed_token_ids)

    @classmethod
    def read(cls, params: Any) -> Admitted:
        """What `as_arguments` wrote. It compiles no source."""
        terms = json.loads(params.extra_args[_TERMS])
        settings = ServingSettings(HOST, limits=Limits(**terms.pop("limits")), **terms.pop("settings"))
        decision = Decision(settings, terms.pop("thinking_budget"))
        return cls(Grammar.from_bytes(params.extra_args[_GRAMMAR], limits=settings.limits), decision, **terms)

    def as_arguments(self) -> dict[str, bytes]:
        settings = self.decision.settings
        plain = {name: value for name, value in vars(settings).items() if isinstance(value, int | str | None)}
        terms = {name: value for name, value in self._asdict().items() if name not in ("grammar", "decision")}
        terms |= {"settings": plain, "limits": dataclasses.asdict(settings.limits)}
        terms["thinking_budget"] = self.decision.thinking_budget
        return {_GRAMMAR: self.grammar.to_bytes(), _TERMS: json.dumps(terms, default=int).encode()}

    def requirements(self, params: Any, tokenizer: Any, context_left: int) -> Requirements:
        return Requirements(
            grammar=self.grammar,
            vocab=vocabulary_of(tokenizer, self.logits_width),
            decision=self.decision,
            room=min(params.max_tokens or context_left, context_left),
            end_ids=frozenset(params.all_stop_token_ids),
            allowed_ids=self.allowed_ids and [*self.allowed_ids, *params.all_stop_token_ids],
            bad_words=params.bad_words_token_ids or (),
            ignore_eos=params.ignore_eos,
            drops_leading_space=self.drops_leading_space,
        )


def drops_leading_space(params: Any) -> bool:
    """`Admitted.drops_leading_space`, without loading the grammar."""
    return is_admitted(params) and json.loads(params.extra_args[_TERMS])["drops_leading_space"]


def _is_prefill_alone(params: Any, vllm_config: Any) -> bool:
    """Whether another instance writes the answer, after this one has read the prompt."""
    transfer = (params.extra_args or {}).get("kv_transfer_params")
    if isinstance(transfer, dict) and transfer:
        return bool(transfer.get("do_remote_decode")) or (
            params.max_tokens == 1 and not transfer.get("do_remote_prefill")
        )
    return (
        params.max_tokens == 1 and getattr(vllm_config.kv_transfer_config, "kv_role", None) == "kv_producer"
    )
