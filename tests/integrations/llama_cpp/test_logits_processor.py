import json
import re

import jsonschema
import pytest

import maskwright as mw

CITY = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "people": {"type": "integer"}},
    "required": ["name", "people"],
}
ASK = [{"role": "user", "content": "Describe Paris in JSON."}]
DIGITS = mw.Grammar.from_regex("[0-9]{5}")


@pytest.fixture
def processor_for(llama):
    from maskwright.integrations.llama_cpp import LogitsProcessor

    return lambda constraint, llama=llama, **options: LogitsProcessor(constraint, llama, **options)


def complete(llama, processor, prompt="The zip code is ", **options):
    options = {"max_tokens": 30, "temperature": 0, **options}
    return llama.create_completion(prompt, logits_processor=processor, **options)["choices"][0]["text"]


def chat(llama, processor, messages=ASK, **options):
    reply = llama.create_chat_completion(messages, logits_processor=processor, temperature=0, **options)
    return reply["choices"][0]["message"]["content"]


@pytest.mark.parametrize(("max_tokens", "is_closed"), [(120, False), (-1, False), (11, True)])
def test_a_chat_fits_the_schema_within_max_tokens(llama, processor_for, max_tokens, is_closed, recwarn):
    with processor_for(CITY, max_tokens=max_tokens) as processor:
        text = chat(llama, processor, max_tokens=max_tokens)
    jsonschema.validate(json.loads(text), {**CITY, "additionalProperties": False})
    assert [warning.category for warning in recwarn] == [mw.BudgetWarning] * is_closed
    assert processor.closed_by_budget is is_closed


def test_a_full_context_closes_an_output_only_under_a_budget(llama, processor_for):
    grammar, prompt = mw.Grammar.from_regex(r"[a-z ]{9,}\$"), [1000] * 250
    with processor_for(grammar) as processor:
        reply = llama.create_completion(prompt, max_tokens=None, temperature=0, logits_processor=processor)
    assert (reply["choices"][0]["finish_reason"], processor.closed_by_budget) == ("length", False)
    with pytest.warns(mw.BudgetWarning), processor_for(grammar, max_tokens=30) as processor:
        assert complete(llama, processor, prompt, max_tokens=30).endswith("$")
    assert processor.closed_by_budget


def test_the_mark_counts_the_last_mask_and_its_warning_outlasts_a_later_completion(
    llama, processor_for, recwarn
):
    (one,), (two,) = (llama.tokenize(digit, add_bos=False) for digit in (b"1", b"2"))
    with processor_for(mw.Grammar.from_regex("1+|2"), max_tokens=4) as processor:
        assert complete(llama, processor, max_tokens=4, logit_bias={one: 99}) == "111"
        assert processor.closed_by_budget
        assert complete(llama, processor, max_tokens=4, logit_bias={two: 99}) == "2"
        assert not processor.closed_by_budget
    assert [warning.category for warning in recwarn] == [mw.BudgetWarning]


def test_a_prompt_that_reads_like_more_output_is_a_prompt(llama, processor_for):
    with processor_for(DIGITS) as processor:
        start = complete(llama, processor, max_tokens=2)
        assert re.fullmatch("[0-9]{5}", complete(llama, processor, f"The zip code is {start} or "))


def test_one_processor_serves_the_same_prompt_another_and_the_next_turn(llama, processor_for):
    with processor_for(DIGITS) as processor:
        first = chat(llama, processor)
        later = [*ASK, {"role": "assistant", "content": first}, {"role": "user", "content": "Again."}]
        texts = [chat(llama, processor, later), chat(llama, processor), complete(llama, processor)]
    assert all(re.fullmatch("[0-9]{5}", text) for text in texts)
    assert texts[1] == first


def test_drafts_change_nothing(llama, load_llama, processor_for):
    from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

    prompt = "one two three; one two three; one two three; one two"
    grammar = mw.Grammar.from_regex("( three; one two){2} four!")
    drafting = load_llama(n_ctx=256, draft_model=LlamaPromptLookupDecoding(num_pred_tokens=4))
    with processor_for(grammar, drafting) as processor:
        assert complete(drafting, processor, prompt) == " three; one two" * 2 + " four!"


def test_logit_bias_does_not_drop_the_constraint(llama, processor_for):
    from llama_cpp import LogitsProcessorList

    (seven,) = llama.tokenize(b"7", add_bos=False)
    with processor_for(DIGITS) as processor:
        assert complete(llama, processor, logit_bias={seven: 50}) == "77777"
    with pytest.raises(RuntimeError, match="never called"), processor:
        complete(llama, LogitsProcessorList([processor]), logit_bias={seven: 50}, max_tokens=2)


def test_a_failure_ends_the_text_and_is_raised(llama, processor_for):
    grammar = mw.Grammar.from_gbnf('root ::= "1" root "2" | "0"', limits=mw.Limits(max_output_depth=10))
    (one,) = llama.tokenize(b"1", add_bos=False)
    with pytest.raises(mw.LimitError, match="max_output_depth"), processor_for(grammar) as processor:
        text = complete(llama, processor, logit_bias={one: 50})
    assert re.fullmatch("1{1,12}", text)


def test_a_token_that_another_processor_forced_is_the_last(llama, processor_for):
    (letter,) = llama.tokenize(b"x", add_bos=False)

    def force_the_third(ids, scores):
        if len(ids) == 5:
            scores[letter] = 1e9
        return scores

    with pytest.raises(ValueError, match="refuses"), processor_for(DIGITS) as processor:
        text = complete(llama, [processor, force_the_third], [1000] * 3)
    assert re.fullmatch("[0-9]{2}x", text)
