"""Every name that a release has offered stays at its import path. Add to these lists; never take away."""

import re
from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

import maskwright as mw

NAMES = {
    "maskwright": """Grammar Vocabulary Matcher allocate_bitmask fill_bitmasks apply_bitmask set_thread_count
        thread_count generate configure_cache cache_stats clear_cache Limits Violation GrammarError LimitError
        BudgetError GenerationError GrammarWarning instruction_for generate_many classify BudgetWarning
        tool_style_of DraftContext DraftMemory Draft draft_batch stream agenerate astream Server ServerError
        Quote""",
    "maskwright.decoding": "Decoder Job Model Options Recovery Result Answer TraceStep FieldReport",
    "maskwright.guard": """GuardMiddleware GuardSettings SettingsError DirectoryMonitor client_id
        load_settings""",
    "maskwright.metrics": "render register_with_prometheus",
    "maskwright.integrations.transformers": "LogitsProcessor TransformersModel",
    "maskwright.integrations.outlines": "Guide Index",
    "maskwright.integrations.llama_cpp": "LlamaCppModel LogitsProcessor",
    "maskwright.integrations.mlx": "LogitsProcessor",
}
HOST_PACKAGES = {"maskwright.integrations.llama_cpp": "llama_cpp", "maskwright.integrations.mlx": "mlx"}
MEMBERS = {
    "Grammar": """from_json_schema from_regex from_choice from_gbnf from_lark from_grammar from_structural_tag
        from_tools sequence any_of text_until token repeat after_reasoning __add__ __or__ matches fingerprint
        unenforced to_bytes from_bytes from_substring sample""",
    "Vocabulary": """from_pretrained from_tokenizer from_tiktoken size tokens eos_token_ids special_tokens
        encode decode""",
    "Matcher": """fill_bitmask accept accept_bytes validate rollback fork prefetch explain forced_bytes
        forced_tokens is_complete is_finished num_steps tokens_left closed_by_budget grammar vocab
        eos_token_ids draft""",
}
SCHEMA_OPTIONS = """property_order whitespace whitespace_pattern extra_keys max_digits max_string_length
    max_items lenient documents quote_from"""
OPTIONS = {
    "from_json_schema": SCHEMA_OPTIONS,
    "from_structural_tag": SCHEMA_OPTIONS,
    "from_tools": f"tool_choice style parallel {SCHEMA_OPTIONS}",
    "from_regex": "dialect search",
    "from_gbnf": "root",
    "from_lark": "start longest_match",
    "from_grammar": "root start longest_match",
    "after_reasoning": "start end start_in_prompt max_tokens",
}


@pytest.mark.parametrize("module", NAMES)
def test_each_name_is_where_it_was_released(module):
    if module in HOST_PACKAGES:
        pytest.importorskip(HOST_PACKAGES[module])
    found = import_module(module)
    assert [name for name in NAMES[module].split() if not hasattr(found, name)] == []


@pytest.mark.parametrize("name", MEMBERS)
def test_each_class_has_its_members_and_shows_no_others(name, byte_vocab):
    grammar = mw.Grammar.from_regex("a")
    instance = {"Grammar": grammar, "Vocabulary": byte_vocab, "Matcher": mw.Matcher(grammar, byte_vocab)}[
        name
    ]
    members = set(MEMBERS[name].split())
    assert members - set(dir(instance)) == set()
    assert {member for member in dir(instance) if member[0] != "_"} - members == set()


@pytest.mark.parametrize("method", OPTIONS)
def test_a_signature_shows_its_options(method):
    function = getattr(mw.Grammar, method)
    (declaration,) = get_args(get_type_hints(function)["options"])
    shown = {*signature(function).parameters, *declaration.__annotations__}
    assert set(OPTIONS[method].split()) - shown == set()


def test_every_name_on_the_page_is_pinned_here():
    page = (Path(__file__).parents[2] / "docs/interface.md").read_text(encoding="utf-8")
    rows = [line for line in page.splitlines() if line.startswith("|")]
    listed = set(re.findall(r"`([A-Za-z_][\w.]*)`", "\n".join(rows)))
    pinned = {*NAMES, *" ".join([*NAMES.values(), *MEMBERS.values()]).split()}
    assert listed - pinned == set()
