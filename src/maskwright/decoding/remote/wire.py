"""A task as the fields of a chat request, in the form that each kind of server reads."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Mapping
from typing import Any

from maskwright.cache.compilation import compilation_of
from maskwright.compiler.recipe import Recipe
from maskwright.decoding.flow import SAMPLING
from maskwright.decoding.options import Options
from maskwright.decoding.remote.connection import Card, Json
from maskwright.engine.grammar import Grammar
from maskwright.frontends import exact_json
from maskwright.frontends.json_schema.keywords import QUOTE
from maskwright.frontends.json_schema.wrappers import unwrapped
from maskwright.request.options import ARGUMENT_PREFIX, SERVED_OPTIONS

EMBEDDED = "maskwright"
_ARGUMENT_FIELDS = {"vllm": "vllm_xargs", "sglang": "custom_params", EMBEDDED: "vllm_xargs"}
_KINDS = ("json_schema", "regex", "choice", "gbnf", "lark", "structural_tag")
_SENT = (*SAMPLING, "max_tokens", "budget", "stop", "on_violation")
_ONLY_EMBEDDED = ("beams", "length_penalty")
# These are ours to act on, or change only how an answer is reached.
_KEPT = ("validator", "max_attempts", "trace", "natural_spelling", "skip_forced", "drafts")
# With a few, a rival that ends the same value in another way still counts for it.
_RIVALS = 5


def check(grammar: Grammar | None, options: Options, card: Card) -> None:
    """Raise `ValueError` for what this server cannot be asked for."""
    usable = (*_SENT, *_KEPT, *(_ONLY_EMBEDDED if card.host == EMBEDDED else ()))
    defaults = Options()
    for name in (each.name for each in dataclasses.fields(options) if each.name not in usable):
        value, plain = getattr(options, name), getattr(defaults, name)
        if value != plain and (value or plain):
            others = " or `maskwright serve`" if name in _ONLY_EMBEDDED else ""
            raise ValueError(f"{name} cannot work on this server; it needs a local model{others}")
    if grammar is None:
        return
    kind, _, given = compilation_of(grammar).recipe
    if kind not in _KINDS:
        raise ValueError(
            f"a request has no field for a grammar of the kind {kind}; a server takes a schema, a type, a "
            "list of choices, a regular expression, GBNF, Lark or a structural tag"
        )
    for name in given.keys() - SERVED_OPTIONS.keys():
        raise ValueError(f"a request has no field for the option {name}; write the constraint without it")


def fields_for(
    card: Card, grammar: Grammar | None, options: Options, *, instruction: bool | None = False
) -> Json:
    """All but the messages and `max_tokens`. `instruction` is whether the server may add its own."""
    body = {"model": card.model, **_sampling(options, card)}
    if grammar is None:
        return body
    recipe = compilation_of(grammar).recipe
    body |= _constraint(recipe, card.host)
    if card.host in _ARGUMENT_FIELDS:
        # Each has a value, so that the server's own settings cannot change what our side will check.
        given = recipe.front_end.with_defaults(recipe.options)
        settings = {name: value for name, value in given.items() if name in SERVED_OPTIONS}
        settings |= {"budget": options.budget, "instruction": instruction}
        if recipe.kind == "choice":
            settings["for_writing"] = options.natural_spelling
        if options.on_violation != Options.on_violation:
            settings["on_violation"] = options.on_violation
        # Another backend ignores these. vLLM takes only text and numbers here.
        body[_ARGUMENT_FIELDS[card.host]] = {
            ARGUMENT_PREFIX + name: value if isinstance(value, str) else exact_json.dumps(value)
            for name, value in settings.items()
            if value is not None
        }
    if card.host == EMBEDDED:
        return body | {"fields": True, "trace": options.trace}
    return body | {"logprobs": True, "top_logprobs": _RIVALS}


def _sampling(options: Options, card: Card) -> Json:
    """vLLM and SGLang fill in what is left out from the model's generation config, as no local call does."""
    values = {name: getattr(options, name) for name in SAMPLING}
    if card.host not in _ARGUMENT_FIELDS:
        defaults = Options()
        values = {name: value for name, value in values.items() if value != getattr(defaults, name)}
    elif options.top_k is None:
        values["top_k"] = -1
    values |= {name: getattr(options, name) for name in _ONLY_EMBEDDED if options.beams > 1}
    values |= {
        "temperature": options.temperature,
        "logit_bias": {str(token): bias for token, bias in options.logit_bias.items()} or None,
        "stop": list(options.stop) or None,
    }
    return {name: value for name, value in values.items() if value is not None}


def _constraint(recipe: Recipe, host: str) -> Json:
    kind, source, options = recipe
    if kind in ("json_schema", "structural_tag"):
        data = json.loads(json.dumps(source, default=float))
        data = data if "quote_from" in options else _with_free_quotes(data)
        if kind == "structural_tag":
            is_whole = data.get("type", kind) == kind
            return {"response_format": {"type": kind, **(data if is_whole else {"format": data})}}
        schema = {} if data is True else unwrapped(data)[0]
        return {"response_format": {"type": kind, "json_schema": {"name": "answer", "schema": schema}}}
    if host == "sglang":  # Without our backend it reads only its own fields, and has none for choices.
        pattern = "|".join(map(re.escape, source)) if kind == "choice" else source
        return {"regex" if kind in ("choice", "regex") else "ebnf": pattern}
    return {"structured_outputs": {kind if kind in ("choice", "regex") else "grammar": source}}


def _with_free_quotes(data: Any) -> Any:
    """Given the keyword, a server would force each quote from our instruction as well as the question."""
    if isinstance(data, Mapping):
        kept = ((key, value) for key, value in data.items() if not (key == QUOTE and value is True))
        return {key: _with_free_quotes(value) for key, value in kept}
    return list(map(_with_free_quotes, data)) if isinstance(data, list) else data
