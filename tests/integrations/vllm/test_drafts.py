"""The speculative method, on vLLM's real engine. The tests that take `scheduling` run with it too."""

import json
from types import SimpleNamespace

import pytest

from maskwright.integrations.vllm import drafts
from maskwright.integrations.vllm.versions import DRAFTS_FROM
from maskwright.request import drafts as drafter
from maskwright.request.drafts import StepCost

KEYS = ("customer_is_satisfied", "needs_a_replacement", "delivery_was_on_time")
FLAGS = {
    "json": {"type": "object", "properties": {key: {"type": "boolean"} for key in KEYS}, "required": KEYS}
}
ANSWER = json.dumps(dict(zip(KEYS, (True, False, True), strict=True)))
PROSE = "no word of this free text comes twice, so nothing here can be copied or guessed by anyone"


@pytest.fixture
def engine(engine_with, monkeypatch):
    engine = engine_with(run_ahead=True, drafts="maskwright")
    # So that the requests of one call start in one step.
    monkeypatch.setattr(engine.core.structured_output_manager, "_use_async_grammar_compilation", False)
    return engine


@pytest.fixture
def steps(engine, monkeypatch):
    """Each step's drafts by request, and whether it was launched before the last one ended."""
    seen, execute = [], engine.model.execute_model

    def record(batch, **options):
        if batch.num_scheduled_tokens:
            is_ahead = any(earlier.num_scheduled_tokens for _, earlier, _ in engine.core.batch_queue)
            seen.append(SimpleNamespace(drafts=batch.scheduled_spec_decode_tokens, is_ahead=is_ahead))
        return execute(batch, **options)

    monkeypatch.setattr(engine.model, "execute_model", record)
    return seen


def drafting(engine):
    return drafts.drafting_of(engine.core.scheduler)


def texts(engine, prompts, params):
    return [result.outputs[0].text for result in engine.run_all(prompts, params)]


@pytest.mark.parametrize("run_ahead", [False, True])
def test_the_same_text_takes_fewer_steps(engine_with, run_ahead):
    engine = engine_with(run_ahead=run_ahead, drafts="maskwright")
    before = engine.model.steps
    output = engine.run(ANSWER, FLAGS)
    assert output.text == ANSWER
    assert engine.model.steps - before <= 0.4 * len(output.token_ids)
    assert engine.core.scheduler.kv_cache_manager.usage == 0


def test_it_waits_for_a_step_only_while_drafts_pay(engine, steps):
    engine.run(ANSWER, FLAGS)
    assert not any(step.is_ahead for step in steps)
    steps.clear()
    assert engine.run(PROSE, None).text == PROSE
    assert not any(step.drafts for step in steps)
    assert all(step.is_ahead for step in steps[drafts._PATIENCE + 1 :])


def test_it_runs_ahead_through_a_thought_and_then_drafts(engine_with, scripted):
    engine = engine_with(reasoning_parser="scripted", run_ahead=True, drafts="maskwright")
    before = engine.model.accepted_drafts
    output = engine.run(PROSE + scripted.END_THINK + ANSWER + scripted.THINK, FLAGS)
    assert output.text == PROSE + ANSWER
    assert engine.model.accepted_drafts - before >= 12


def test_a_request_without_a_constraint_gets_no_drafts(engine, steps):
    assert texts(engine, [ANSWER, PROSE], [engine.params(FLAGS), engine.params(None)]) == [ANSWER, PROSE]
    assert len({request for step in steps for request in step.drafts}) == 1


def test_on_a_gpu_a_small_batch_has_one_width(engine, steps, monkeypatch):
    monkeypatch.setattr(drafting(engine), "pads", True)
    monkeypatch.setattr(drafting(engine), "cost", StepCost.on("cuda"))
    assert texts(engine, [ANSWER, PROSE], [engine.params(FLAGS), engine.params(None)]) == [ANSWER, PROSE]
    assert {tuple(map(len, step.drafts.values())) for step in steps} == {(), (8, 8)}
    assert engine.core.vllm_config.get_decode_cudagraph_query_lens(9) == {1: 16, 9: 16}


def test_a_large_batch_runs_as_without_the_method(engine, steps, monkeypatch):
    monkeypatch.setattr(drafts, "MAX_BATCH", 3)
    assert texts(engine, [ANSWER] * 4, engine.params(FLAGS)) == [ANSWER] * 4
    assert sum(step.is_ahead for step in steps) > 0.8 * len(steps)


def test_preempted_requests_go_on_drafting(engine_with):
    engine = engine_with(run_ahead=True, drafts="maskwright", num_gpu_blocks_override=20)
    scheduler, preempted = engine.core.scheduler, []
    preempt = scheduler._preempt_request
    scheduler._preempt_request = lambda *args, **options: preempted.append(preempt(*args, **options))
    assert texts(engine, [ANSWER] * 8, engine.params(FLAGS)) == [ANSWER] * 8
    assert preempted
    assert engine.model.accepted_drafts > 8 * 12


def test_a_stop_string_inside_a_step_of_drafts_ends_the_output(engine):
    text = "every word of this is forced; and so is every word of this"
    output = engine.run(text, {"regex": text.replace(";", "(;") + ")?"}, stop=["and", ";"])
    assert output.text == "every word of this is forced"


@pytest.mark.parametrize("place", [(drafter, "draft_batch"), (drafter, "DraftContext"), (drafts, "Answer")])
def test_a_fault_in_drafting_costs_only_speed(engine, steps, monkeypatch, place):
    monkeypatch.setattr(*place, lambda *args: 1 / 0)
    assert engine.run(ANSWER, FLAGS).text == ANSWER
    assert not any(step.drafts for step in steps)


@pytest.mark.usefixtures("engine")
def test_the_worker_gets_the_drafts_in_its_own_table():
    import torch

    assert list(drafts.worker_patches.mismatches()) == []
    states = SimpleNamespace(draft_tokens=torch.full((3, 3), 9), req_id_to_index={"a": 2, "b": 0, "c": 1})
    config = SimpleNamespace(speculative_config=SimpleNamespace(custom_method="maskwright"))
    step = SimpleNamespace(scheduled_spec_decode_tokens={"a": [4], "b": [5, 6, 7]})
    drafts._take_drafts(lambda *_: None, SimpleNamespace(req_states=states, vllm_config=config), step)
    assert states.draft_tokens.tolist() == [[5, 6, 7], [9, 9, 9], [4, -1, -1]]


def test_asking_for_the_method_chooses_the_backend_or_says_why_not(scripted):
    from vllm.config import StructuredOutputsConfig
    from vllm.engine.arg_utils import EngineArgs

    def create(backend="auto", method=(), **arguments):
        return EngineArgs(
            scripted.MODEL,
            speculative_config={"method": "maskwright", **dict(method)},
            structured_outputs_config=StructuredOutputsConfig(backend=backend),
            distributed_executor_backend="mp",
            **arguments,
        ).create_engine_config()

    if scripted.SERIES < DRAFTS_FROM:
        with pytest.raises(ValueError, match=r"method maskwright cannot run on this vLLM.*0\.36 or later"):
            create()
        return
    config = create()
    assert (config.structured_outputs_config.backend, config.num_speculative_tokens) == ("maskwright", 8)
    assert create(method={"num_speculative_tokens": 3}).num_speculative_tokens == 3
    with pytest.raises(ValueError, match="not from xgrammar"):
        create("xgrammar")
    with pytest.raises(ValueError, match="pipeline parallelism"):
        create(pipeline_parallel_size=2)
