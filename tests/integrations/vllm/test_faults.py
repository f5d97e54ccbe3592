"""An exception in any of our wrappers fails one request, with its reason, and the engine goes on."""

import pkgutil
import queue

import pytest

from maskwright.integrations.vllm import engine_core, outputs

OURS = "maskwright.integrations.vllm"
PROGRESS = "maskwright.request.progress"
# For each wrapper that runs in one of vLLM's loops, what it calls.
CALLED_BY = {
    "grammar_init": [f"{OURS}.admitted:Admitted.read", f"{PROGRESS}:Progress.__init__"],
    "grammar_bitmask": [
        "maskwright._core:fill_bitmasks",
        f"{OURS}.engine_core:fill_batch",
        f"{PROGRESS}:Progress._amend",
        f"{OURS}.scheduling:constraint_bounds",
    ],
    "update_from_output": [
        f"{PROGRESS}:Progress.review",
        "maskwright:Matcher.validate",
        "maskwright:Matcher.accept",
        f"{PROGRESS}:Progress.mark",
    ],
    "__init__": [f"{OURS}.outputs:StopFollower"],
    "decode_next": ["maskwright.request.stops:StopFollower.add"],
    "check_stop_strings": ["maskwright.request.stops:StopFollower.find"],
}
DIGITS = {"regex": "[0-9]{5}"}


def break_it(patch, path):
    module, _, dotted = path.partition(":")
    owner, _, name = dotted.rpartition(".")

    def fail(*_, **__):
        raise RuntimeError("injected")

    patch.setattr(pkgutil.resolve_name(f"{module}:{owner}"), name, fail)


def test_no_wrapper_is_left_out():
    paths = [*engine_core.patches.wrapped, *outputs.patches.wrapped]
    assert {path.replace(":", ".").rpartition(".")[2] for path in paths} == {
        *CALLED_BY,
        "process_outputs",
        "make_request_output",
    }


@pytest.mark.parametrize("path", [path for paths in CALLED_BY.values() for path in paths])
def test_a_fault_fails_its_request_and_no_other(engine_with, scheduling, scripted, path):
    engine = engine_with(reasoning_parser="scripted", **scheduling)
    prompt = f"well{scripted.END_THINK}12345{scripted.THINK}"
    with pytest.MonkeyPatch.context() as patch:
        break_it(patch, path)
        results = engine.run_all(
            [prompt, "free text"], [engine.params(DIGITS, stop=["!"]), engine.params(None)]
        )
    failed, free = (result.outputs[0] for result in results)
    assert (failed.finish_reason, free.text) == ("error", "free text")
    assert "Maskwright failed on this request: RuntimeError: injected" in failed.stop_reason
    assert engine.run(prompt, DIGITS).text == "well12345"
    assert engine.core.scheduler.get_num_unfinished_requests() == 0


def test_a_fault_while_taking_a_token_back(engine_with, resampling, monkeypatch):
    engine = engine_with(**resampling)
    engine.model.fault = lambda request_id, history: engine.token("x") if len(history) == 2 else None
    break_it(monkeypatch, f"{OURS}.scheduling:resample")
    output = engine.run("12345", DIGITS)
    assert (output.text, output.finish_reason) == ("12", "error")
    assert "injected" in output.stop_reason


def test_a_fault_while_counting_a_closure_costs_no_answer(engine, monkeypatch):
    break_it(monkeypatch, f"{OURS}.outputs:report_closure")
    assert engine.run("1" * 9, {"regex": "[0-9]+;"}, max_tokens=3, budget=True).text == "11;"


def test_a_fault_while_counting_a_recovery_costs_no_answer(engine, monkeypatch):
    break_it(monkeypatch, "maskwright.metrics:record_recovery")
    assert engine.run("0012", {"choice": ["0012", "0034"]}, bad_words=["12"]).text == "0034"


def test_a_waiting_client_is_handed_the_reason(engine, monkeypatch):
    break_it(monkeypatch, "maskwright.request.stops:StopFollower.find")
    core, waiting = engine.llm.llm_engine, queue.SimpleQueue()
    core.add_request("id", {"type": "token", "prompt_token_ids": [40]}, engine.params(DIGITS, stop=["!"]))
    (state,) = core.output_processor.request_states.values()
    state.queue = waiting
    while core.has_unfinished_requests():
        core.step()
    assert "injected" in str(waiting.get_nowait())
