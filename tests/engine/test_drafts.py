import json
import random
import threading

import pytest

import maskwright as mw

TRIP = {
    "type": "object",
    "properties": {
        "traveller": {"type": "string"},
        "nights": {"type": "integer"},
        "room": {"enum": ["single", "double", "suite"]},
        "note": {"type": "string"},
    },
    "required": ["traveller", "nights"],
    "additionalProperties": False,
}
QUESTION = "Please book a suite for Ada Lovelace, who stays 12 nights."
ANSWER = {"traveller": "Ada Lovelace", "nights": 12, "room": "suite"}
SQL = r"""
start: "SELECT" NAME ("," NAME)* "FROM" NAME ("WHERE" NAME "=" STRING)? ";"
NAME: /[a-z_]+/
STRING: /'[^']*'/
%ignore " "
"""


def replay(vocab, grammar, output, prompt="", memory=None, **limits):
    """The drafts that a model is offered if it writes `output`: one for each of its passes."""
    grammar = grammar if isinstance(grammar, mw.Grammar) else mw.Grammar.from_json_schema(grammar)
    tokens = [*(vocab.encode(output) if isinstance(output, str) else output), vocab.eos_token_ids[0]]
    context = mw.DraftContext(vocab, vocab.encode(prompt), memory=memory or mw.DraftMemory())
    matcher, drafts = mw.Matcher(grammar, vocab), []
    while not matcher.is_finished:
        drafts.append(matcher.draft(context, **limits))
        for drafted in [*drafts[-1].tokens, None]:
            token = tokens[matcher.num_steps]
            assert matcher.accept(token)
            if token != drafted:
                break
    assert matcher.draft(context) == ([], [])
    return drafts


def drafted_after(vocab, grammar, output, prompt=""):
    matcher = mw.Matcher(grammar, vocab)
    assert all(map(matcher.accept, vocab.encode(output)))
    context = mw.DraftContext(vocab, vocab.encode(prompt), memory=mw.DraftMemory())
    return vocab.decode(matcher.draft(context, 64).tokens).decode()


def test_a_first_request_is_drafted_from_the_grammar_and_the_question(smol_vocab):
    text = drafted_after(smol_vocab, mw.Grammar.from_json_schema(TRIP), "", QUESTION)
    assert text.startswith('{\n  "traveller": "Ada Lovelace",\n  "nights": 12,\n  "room": "suite"')


@pytest.mark.parametrize(
    "layout", [{}, {"separators": (",", ":")}, {"indent": 1}, {"indent": 4}, {"indent": "\t"}], ids=str
)
def test_a_layout_is_learnt_from_one_output_of_another_schema(smol_vocab, layout):
    memory, other = mw.DraftMemory(), {"properties": {"a": {"type": "string"}, "b": {"type": "integer"}}}
    replay(smol_vocab, other, json.dumps({"a": "x", "b": 1, "c": "y"}, **layout), memory=memory)
    output = json.dumps(ANSWER, **layout)
    draft, *_ = replay(smol_vocab, TRIP, output, QUESTION, memory, max_tokens=64)
    assert smol_vocab.decode(draft.tokens).decode().startswith(output[: output.index("suite")])


@pytest.mark.parametrize("whitespace", ["compact", 3, 8])
def test_a_fixed_layout_is_followed(smol_vocab, whitespace):
    text = drafted_after(smol_vocab, mw.Grammar.from_json_schema(TRIP, whitespace=whitespace), "", QUESTION)
    assert ANSWER.items() <= json.loads(text).items() if text.endswith("}") else '"suite"' in text


def test_the_order_of_keys_is_learnt(smol_vocab):
    schema = {"properties": {name: {"const": 1} for name in "abcdef"}, "additionalProperties": False}
    output, memory = json.dumps(dict.fromkeys("fcead", 1)), mw.DraftMemory()
    passes = [len(replay(smol_vocab, schema, output, memory=memory, max_tokens=64)) for _ in range(5)]
    assert passes[0] >= 5
    assert passes[-1] == 1


def test_no_value_is_remembered(smol_vocab):
    """Two memories that saw different values in one structure must give a later request the same drafts."""
    schema = {
        "properties": {
            **TRIP["properties"],
            "paid": {"type": "boolean"},
            "code": {"type": "string", "pattern": r"^[\[\]{},:]+$"},
            "extras": {"additionalProperties": {"type": "string"}},
        }
    }
    secret = ("Grace Hopper", 4711, "double", "{a, b}: [c]", True, "{}[],", {"pin": "0451"})
    other = ("Bo", 3, "single", "none", False, ":", {"door": "x y z"})
    secret_text, other_text = (
        json.dumps(dict(zip(schema["properties"], each, strict=True))) for each in (secret, other)
    )

    def drafts_after(earlier):
        memory = mw.DraftMemory()
        for _ in range(5):
            replay(smol_vocab, schema, earlier, earlier, memory)
        return replay(smol_vocab, schema, secret_text, "Guess.", memory)

    assert drafts_after(secret_text) == drafts_after(other_text)
    assert drafts_after(secret_text) != replay(smol_vocab, schema, secret_text, "Guess.")


@pytest.mark.parametrize("name", ["smol_vocab", "llama_vocab", "mistral"])
def test_drafts_are_in_the_tokenizers_own_tokens(request, mistral_files, name):
    if name == "mistral":
        vocab = mw.Vocabulary.from_pretrained(mistral_files / "tokenizer.model.v1")
    else:
        vocab = request.getfixturevalue(name)
    document = {
        "due_date": "2027-03-14",
        "itemCount": 1234567,
        "tags": ["Zürich", "unbelievably so"],
        "x": {},
    }
    for text in (json.dumps(document, ensure_ascii=False, indent=indent) for indent in (None, 2)):
        matcher = mw.Matcher(mw.Grammar.from_choice([text]), vocab)
        assert matcher.draft(mw.DraftContext(vocab), 64).tokens == vocab.encode(text)[:64]


def test_sql_copies_names_and_strings_from_the_prompt(smol_vocab):
    grammar = mw.Grammar.from_lark(SQL)
    prompt = "The table customer_orders has shipping_address. Which orders go to Upper Slaughter?"
    assert drafted_after(smol_vocab, grammar, "SELECT shipping", prompt).startswith("_address")
    start = "SELECT id FROM customer_orders WHERE town = 'Upper"
    assert drafted_after(smol_vocab, grammar, start, prompt).replace(" ;", ";") == " Slaughter';"


@pytest.mark.parametrize("tag_is_special", [False, True])
def test_a_second_call_repeats_the_first(tag_is_special):
    tags = [b"<tool_call>", b"</tool_call>"]
    special = {tag.decode(): 256 + i for i, tag in enumerate(tags)} if tag_is_special else {}
    vocab = mw.Vocabulary([*(bytes([i]) for i in range(256)), *tags, None], [258], special_tokens=special)
    tools = [{"type": "function", "function": {"name": name, "parameters": TRIP}} for name in ("ask", "book")]
    call = [256, *b'\n{"name": "book", "arguments": {"traveller": "Ada", "nights": 2}}\n', 257]
    matcher = mw.Matcher(mw.Grammar.from_tools(tools, style="hermes"), vocab)
    assert all(map(matcher.accept, [*call, *b"\n"]))
    context = mw.DraftContext(vocab, [256, 257], memory=mw.DraftMemory())
    assert matcher.draft(context, 50).tokens == call[:50]


def test_free_text_gets_drafts_only_while_it_copies(smol_vocab):
    grammar = mw.Grammar.from_regex(r"[^\n]*")
    prompt = "The harbour was quiet that morning, and the ferry left on time with eleven passengers aboard."
    fresh = (
        "Gulls circled over empty decks while one deckhand coiled ropes, whistling an old tune to himself."
    )
    assert not any(draft.tokens for draft in replay(smol_vocab, grammar, fresh, prompt, min_confidence=0.2))
    assert len(replay(smol_vocab, grammar, prompt, prompt, min_confidence=0.2)) <= 10


def test_a_thought_can_be_copied_from(smol_vocab):
    matcher, context = mw.Matcher(mw.Grammar.from_json_schema(TRIP), smol_vocab), mw.DraftContext(smol_vocab)
    assert all(map(matcher.accept, smol_vocab.encode('{"traveller": "Emmy')))
    matcher.draft(context)
    context.extend(smol_vocab.encode("It must be Emmy Noether, then."))
    assert smol_vocab.decode(matcher.draft(context).tokens).startswith(b' Noether",')


GRAMMARS = {
    "schema": lambda: mw.Grammar.from_json_schema(TRIP),
    "any JSON": lambda: mw.Grammar.from_json_schema({}),
    "regex": lambda: mw.Grammar.from_regex(r'(\d{3}-[é"\\]{2}\s)+'),
    "lark": lambda: mw.Grammar.from_lark(SQL),
    "gbnf": lambda: mw.Grammar.from_gbnf('root ::= "(" root ("," root)* ")" | [a-c]+'),
}


@pytest.mark.parametrize("name", GRAMMARS)
@pytest.mark.parametrize("options", [{}, {"max_tokens": 45}, {"banned_token_ids": b" b"}], ids=str)
def test_the_matcher_accepts_every_draft_and_does_not_move(byte_vocab, name, options):
    chance, matcher = random.Random(0), mw.Matcher(GRAMMARS[name](), byte_vocab, **options)
    context, drafted = mw.DraftContext(byte_vocab, [*QUESTION.encode(), -1, 10**9]), 0
    for _ in range(150):
        steps = matcher.num_steps
        tokens, confidences = matcher.draft(context, chance.randrange(12))
        assert matcher.num_steps == steps
        assert matcher.validate(tokens) == len(tokens) == len(confidences)
        assert [1, *confidences, 0] == sorted([1, *confidences, 0], reverse=True)
        drafted += len(tokens)
        assert all(map(matcher.accept, tokens[: chance.randrange(6)]))
        if not any(map(matcher.accept, chance.sample(range(257), 257))) or matcher.is_finished:
            matcher.rollback(chance.randint(0, matcher.num_steps))
    assert drafted


def test_a_context_follows_rollbacks_forks_and_rebuilt_matchers(smol_vocab):
    grammar, tokens = mw.Grammar.from_json_schema(TRIP), smol_vocab.encode('{"traveller": "Ada')
    context = mw.DraftContext(smol_vocab, smol_vocab.encode(QUESTION), memory=mw.DraftMemory())
    matcher, rebuilt = mw.Matcher(grammar, smol_vocab), mw.Matcher(grammar, smol_vocab)
    assert all(map(matcher.accept, tokens))
    first = matcher.draft(context).tokens
    assert smol_vocab.decode(first).startswith(b' Lovelace", "nights"')
    matcher.rollback(1)
    assert matcher.accept_bytes(b"Ada Byron")
    assert matcher.draft(context).tokens != first
    assert all(map(rebuilt.accept, tokens))
    assert rebuilt.draft(context).tokens == rebuilt.fork().draft(context).tokens == first


def test_a_draft_ends_where_its_confidence_falls_short(smol_vocab):
    matcher = mw.Matcher(mw.Grammar.from_json_schema(TRIP), smol_vocab)
    context = mw.DraftContext(smol_vocab, smol_vocab.encode(QUESTION), memory=mw.DraftMemory())
    whole, sure = matcher.draft(context, 64), matcher.draft(context, 64, 0.3)
    assert 0 < len(sure.tokens) == sum(each >= 0.3 for each in whole.confidences) < len(whole.tokens)


def test_a_batch_gets_what_each_would_alone(smol_vocab):
    grammar, memory = mw.Grammar.from_json_schema(TRIP), mw.DraftMemory()
    matchers = [mw.Matcher(grammar, smol_vocab) for _ in range(40)]
    prompts = [smol_vocab.encode(f"A room for Mary, {nights} nights.") for nights in range(40)]
    contexts = [mw.DraftContext(smol_vocab, prompt, memory=memory) for prompt in prompts]
    *together, nothing = mw.draft_batch([*matchers, None], [*contexts, None], 30)
    assert together == [
        matcher.draft(context, 30) for matcher, context in zip(matchers, contexts, strict=True)
    ]
    assert len({tuple(draft.tokens) for draft in together}) == 40
    assert nothing == ([], [])


def test_threads_share_a_memory(byte_vocab):
    memory, passes = mw.DraftMemory(), []

    def work():
        passes.extend(len(replay(byte_vocab, TRIP, json.dumps(ANSWER), QUESTION, memory)) for _ in range(20))

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(passes) == 80
    assert max(passes) < len(json.dumps(ANSWER)) / 3


def test_mistakes_are_named(byte_vocab, smol_vocab):
    matcher, context = mw.Matcher(mw.Grammar.from_regex("ab"), byte_vocab), mw.DraftContext(byte_vocab)
    for error, message, call in [
        (ValueError, "another Vocabulary", lambda: matcher.draft(mw.DraftContext(smol_vocab))),
        (ValueError, "from 0 to 64", lambda: matcher.draft(context, 65)),
        (ValueError, "from 0 to 1", lambda: matcher.draft(context, 8, float("nan"))),
        (ValueError, "two matchers at once", lambda: mw.draft_batch([matcher] * 2, [context] * 2)),
        (ValueError, "one entry for each", lambda: mw.draft_batch([matcher], [])),
        (TypeError, "needs a DraftContext", lambda: matcher.draft(None)),
        (TypeError, "must be a Matcher", lambda: mw.draft_batch([context], [context])),
        (TypeError, "must be token ids", lambda: mw.DraftContext(byte_vocab, "text")),
        (TypeError, "expected a Vocabulary", lambda: mw.DraftContext(matcher)),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert matcher.draft(context) == (list(b"ab"), [1, 1])


def test_a_named_token_that_has_text_is_drafted_as_one():
    vocab = mw.Vocabulary([b"a", b"b", b"<long token>", None], eos_token_ids=[3])
    grammar = mw.Grammar.token("<long token>") + mw.Grammar.from_regex("ab")
    tokens, confidences = mw.Matcher(grammar, vocab).draft(mw.DraftContext(vocab))
    assert tokens == [2, 0, 1]
    assert min(confidences) == max(confidences) > 0.9
