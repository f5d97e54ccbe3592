"""Start-up, and each kind of request on its way through vLLM."""

import asyncio
import json
import os
import pickle
import re
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from maskwright import _core
from maskwright.integrations.vllm import admitted, common, front_end
from maskwright.request.constraint import Constraint
from maskwright.request.settings import ServingSettings

PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string", "maxLength": 8}, "age": {"enum": [30, 31]}},
    "required": ["name", "age"],
}
ADA = '{"name": "Ada", "age": 30}'
CALL = {"begin": "<f>", "end": "</f>"}
TAG = {
    "type": "structural_tag",
    "format": {
        "type": "triggered_tags",
        "triggers": ["<f"],
        "tags": [{"type": "tag", "content": {"type": "json_schema", "json_schema": PERSON}, **CALL}],
    },
}
LEGACY_TAG = {"type": "structural_tag", "triggers": ["<f"], "structures": [{"schema": PERSON, **CALL}]}
KINDS = {
    "schema": ({"json": PERSON}, ADA, '{"name": 5}'),
    "schema as text": ({"json": json.dumps(PERSON)}, ADA, '{"name": 5}'),
    "huge integer": ({"json": {"const": 10**30}}, str(10**30), "12"),
    "object": ({"json_object": True}, ADA, "[1]"),
    "regex": ({"regex": r"[0-9]{3}-é速"}, "123-é速", "12-é速"),
    "choice": ({"choice": ["yes", "no way"]}, "no way", "no"),
    "gbnf": ({"grammar": 'root ::= "(" root ")" | "x"'}, "((x))", "((x)"),
    "lark": ({"grammar": 'start: WORD "!"\nWORD: /[a-z]+/'}, "hello!", "hello"),
    "tag": ({"structural_tag": json.dumps(TAG)}, f"So <f>{ADA}</f> ok", "So <f>no</f>"),
    "legacy tag": ({"structural_tag": json.dumps(LEGACY_TAG)}, f"So <f>{ADA}</f> ok", "So <f>no</f>"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_lets_valid_text_through_and_no_other(engine_with, scheduling, kind):
    constraint, valid, invalid = KINDS[kind]
    engine = engine_with(**scheduling)
    output = engine.run(valid, constraint)
    assert (output.text, output.finish_reason, output.stop_reason) == (valid, "stop", None)
    written = engine.run(invalid, constraint, budget=True).text
    assert written != invalid
    assert admitted.Admitted.decide(engine.params(constraint), engine.core.vllm_config).grammar.matches(
        written
    )


@pytest.mark.parametrize("option", ["disable_any_whitespace", "disable_additional_properties"])
@pytest.mark.parametrize("where", ["server", "request"])
def test_the_options_for_json(engine_with, option, where):
    wanted = '{"name": "Ada", "age": 30, "x": 1}'
    not_for_writing = {"extra_args": {"maskwright_for_writing": False}}
    if where == "server":
        text = engine_with(options=((option, True),)).run(wanted, {"json": PERSON}, **not_for_writing).text
    else:
        text = engine_with().run(wanted, {"json": PERSON, option: True}, **not_for_writing).text
    if option == "disable_any_whitespace":
        assert re.match(r'\{"name":"', text)
    else:
        assert json.loads(text) == {"name": "Ada", "age": 30}


def test_a_whitespace_pattern_overrides_the_servers_option(engine_with):
    engine = engine_with(options=(("disable_any_whitespace", True),))
    assert engine.run("[1,2]", {"json": {"const": [1, 2]}, "whitespace_pattern": r"\t"}).text.count("\t") > 1


def test_samples_of_one_request_do_not_share_a_matcher(engine_with, scheduling):
    engine = engine_with(**scheduling)
    (result,) = engine.run_all(["no"], engine.params({"regex": "[0-9]{9}"}, n=4, seed=1))
    assert all(re.fullmatch("[0-9]{9}", output.text) for output in result.outputs)
    assert len({output.text for output in result.outputs}) == 4


def test_a_batch_is_one_native_call_with_its_drafts(engine_with, monkeypatch):
    engine, calls, fill = engine_with(drafts=3), [], _core.fill_bitmasks
    monkeypatch.setattr(
        _core, "fill_bitmasks", lambda *arguments: (calls.append(arguments), fill(*arguments))
    )
    steps, accepted = engine.model.steps, engine.model.accepted_drafts
    text = "the quick brown fox jumps over the lazy dog " * 8
    params = [engine.params({"regex": "[a-z ]+"})] * 5 + [engine.params(None)]
    assert {result.outputs[0].text for result in engine.run_all([text] * 6, params)} == {text}
    assert len(calls) <= engine.model.steps - steps
    assert any(len(matchers) == 5 and min(map(min, drafts)) >= 0 for matchers, _, _, drafts in calls)
    assert engine.model.accepted_drafts > accepted


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ({"regex": r"(a)\1"}, "line 1, column 4"),
        ({"json": {"type": "integer", "minimum": 2, "maximum": 1}}, "at #"),
        ({"json": "[" * 50_000}, "max_nesting"),
        ({"json": " "}, "line 1"),
        ({"choice": []}, "choice"),
        ({"grammar": "root ::= missing"}, "missing"),
        ({"grammar": "root ::= <|no_such_token|>"}, "no_such_token"),
        ({"json_object": False}, "must hold one of"),
        ({"structural_tag": '{"type": "structural_tag", "format": {"type": "odd"}}'}, "odd"),
    ],
)
def test_a_bad_constraint_never_reaches_the_core(engine, monkeypatch, constraint, message):
    from vllm.exceptions import VLLMValidationError

    monkeypatch.delattr(type(engine.core), "preprocess_add_request")
    with pytest.raises(VLLMValidationError, match=message):
        engine.run("x", constraint)


def test_the_core_runs_no_front_end_and_the_callers_params_stay_as_they_are(engine, monkeypatch):
    compiles, compile_ = [], Constraint.compile
    monkeypatch.setattr(
        Constraint, "compile", lambda self, **given: compiles.append(1) or compile_(self, **given)
    )
    params = engine.params({"regex": "[a-z]+"}, stop=["!"])
    assert engine.run_all(["abc"], params)[0].outputs[0].text == "abc"
    assert len(compiles) == 1
    assert (params.structured_outputs.regex, params.extra_args, type(params.stop)) == ("[a-z]+", None, list)


def test_a_compile_holds_up_neither_the_event_loop_nor_other_requests(engine, monkeypatch):
    from vllm.v1.engine.async_llm import AsyncLLM

    release, compile_constraint = threading.Event(), Constraint.compile

    def slow_for_regex(constraint, **given):
        assert constraint.kind != "regex" or release.wait(20)
        return compile_constraint(constraint, **given)

    async def add(constraint):
        from vllm.v1.engine.exceptions import EngineDeadError

        # vLLM's own method, which comes after admission, stops at once if its engine is dead.
        server = SimpleNamespace(input_processor=engine.llm.llm_engine.input_processor, errored=True)
        with pytest.raises(EngineDeadError):
            await AsyncLLM.add_request(server, "id", "prompt", engine.params(constraint))

    async def both():
        slow = asyncio.create_task(add({"regex": "a"}))
        await asyncio.sleep(0)
        await add({"choice": ["a"]})
        assert not slow.done()
        release.set()
        await slow

    monkeypatch.setattr(Constraint, "compile", slow_for_regex)
    asyncio.run(both())


def test_the_cpu_worker_masks_as_vllms_own_does(engine, scripted, monkeypatch):
    if scripted.SERIES < (0, 34):
        pytest.skip("this vLLM has no such worker")
    import torch
    from vllm.v1.worker.cpu.structured_outputs import CPUStructuredOutputsWorker
    from vllm.v1.worker.worker_base import WorkerBase

    WorkerBase(engine.core.vllm_config, 0, 0, "")
    ours = CPUStructuredOutputsWorker.apply_grammar_bitmask
    worker = CPUStructuredOutputsWorker(16, 100, "cpu", mask_stride=3)
    batch = SimpleNamespace(req_ids=["a", "b", "c", "d"], cu_num_logits=torch.tensor([0, 2, 3, 6, 6]))
    torch.manual_seed(0)
    masks, logits = torch.randint(-(2**31), 2**31, (9, 4)).int().numpy(), torch.randn(6, 100)
    expected, after_fault = logits.clone(), logits.clone()
    ours.__wrapped__(worker, expected, batch, ["c", "d", "a"], masks)
    ours(worker, logits, batch, ["c", "d", "a"], masks)
    monkeypatch.setattr("maskwright.integrations.vllm.worker.apply_bitmask", lambda *_: 1 / 0)
    ours(worker, after_fault, batch, ["c", "d", "a"], masks)
    assert torch.equal(logits, expected)
    assert torch.equal(after_fault, expected)
    assert logits.isinf().any(dim=1).tolist() == [True, True, False, True, True, True]


@pytest.mark.parametrize("named", ["maskwright", "xgrammar"])
def test_the_core_compiles_for_a_front_end_that_does_not(engine, monkeypatch, named):
    from vllm.sampling_params import SamplingParams

    monkeypatch.setattr(front_end, "admit", lambda processor, params, prompt: params)
    monkeypatch.setattr(
        SamplingParams, "verify", lambda self, *_: setattr(self.structured_outputs, "_backend", named)
    )
    assert engine.run("abc", {"regex": "abd"}).text == "abd"
    output = engine.run("abc", {"regex": "abd"}, ignore_eos=True)
    assert output.finish_reason == "error"
    assert "`ignore_eos` conflicts" in output.stop_reason


def test_another_backend_is_left_alone(engine, engine_with):
    stock = engine_with(backend="xgrammar")
    assert stock.run("12345", {"regex": "[0-9]{5}"}, max_tokens=2).text == "12"
    assert stock.run("12345", {"regex": "[0-9]{5}"}, stop=["3"]).text == "12"
    stock.model.fault = lambda request_id, history: stock.token("x")
    assert stock.run("12345", {"regex": "[0-9]{5}"}).finish_reason == "error"


def test_the_config_keeps_its_own_checks(scripted):
    from vllm.config import StructuredOutputsConfig

    with pytest.raises(ValueError, match="maskwright"):
        StructuredOutputsConfig(backend="maskright")
    with pytest.raises(ValueError, match="only supported for"):
        StructuredOutputsConfig(backend="outlines", disable_any_whitespace=True)


def test_the_front_ends_settings_reach_an_engine_that_has_others(engine, monkeypatch):
    processor = engine.llm.llm_engine.input_processor
    with monkeypatch.context() as patch:
        patch.setattr(admitted, "server_settings", lambda: ServingSettings(common.HOST, budget=True))
        params = front_end.admit(processor, engine.params({"regex": "[0-9]+;"}, max_tokens=2))
    assert engine.run_all(["12345"], params)[0].outputs[0].text == "1;"


def test_admitted_parameters_with_a_stop_string_pickle(engine):
    params = engine.params({"regex": "[a-z]+(,[a-z]+)+"}, stop=[","])
    copied = pickle.loads(pickle.dumps(front_end.admit(engine.llm.llm_engine.input_processor, params)))
    assert engine.run_all(["ab,cd,ef"], copied)[0].outputs[0].text == "ab,cd"


def test_a_request_has_one_row_where_drafts_are_not_verified(engine_with, scripted, monkeypatch):
    if scripted.SERIES < (0, 36):
        pytest.skip("this vLLM verifies every draft")
    engine = engine_with(drafts=3)
    monkeypatch.setattr(type(engine.core.vllm_config), "num_spec_tokens_for_verification", 0)
    monkeypatch.setattr(engine.model, "take_draft_token_ids", lambda: None)
    results = engine.run_all(
        ["123", "abc"], [engine.params({"regex": each}) for each in ("[0-9]+", "[a-z]+")]
    )
    assert [result.outputs[0].text for result in results] == ["123", "abc"]


def run_in_new_process(script, *arguments):
    # vLLM loads no platform plugin when it is told the device.
    env = {
        name: value
        for name, value in os.environ.items()
        if name != "VLLM_TARGET_DEVICE" and not name.startswith("MASKWRIGHT_")
    }
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], env=env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_a_pickled_config_brings_the_backend_and_its_variables(engine, monkeypatch, tmp_path):
    monkeypatch.setenv("MASKWRIGHT_VLLM_MAX_RESAMPLES", "3")
    monkeypatch.setenv("MASKWRIGHT_GUARD_REDIS_URL", "redis://:secret@localhost")
    (tmp_path / "config").write_bytes(data := pickle.dumps(engine.core.vllm_config))
    assert b"secret" not in data
    script = """
import os, pickle, sys
os.environ.update(VLLM_TARGET_DEVICE="cpu", VLLM_ENABLE_V1_MULTIPROCESSING="0")
from tests.integrations.vllm import scripted
from vllm.sampling_params import SamplingParams, StructuredOutputsParams
from vllm.v1.engine.input_processor import InputProcessor

processor = InputProcessor(pickle.load(open(sys.argv[1], "rb")))
params = SamplingParams(structured_outputs=StructuredOutputsParams(regex="(?=a)a"))
request = processor.process_inputs("id", {"type": "token", "prompt_token_ids": [9]}, params, ("generate",))
assert request.sampling_params.structured_outputs._backend == "maskwright"

from maskwright.integrations.vllm.common import server_settings
assert server_settings().max_resamples == 3
"""
    run_in_new_process(script, str(tmp_path / "config"))


def test_start_up_in_a_new_process(scripted):
    if scripted.SERIES < (0, 33):
        pytest.skip("it passes this vLLM off as a newer one")
    script = """
import pytest, vllm
from vllm.config import StructuredOutputsConfig
from vllm.plugins import load_general_plugins
from vllm.v1.core.sched.scheduler import Scheduler

stock = Scheduler.update_from_output
vllm.__version__ = "0.25.1"
with pytest.raises(ValueError, match="cannot run on this vLLM, 0.25.1.*oldest that it supports is 0.26"):
    StructuredOutputsConfig(backend="maskwright")
load_general_plugins()
StructuredOutputsConfig(backend="xgrammar")

vllm.__version__ = "0.99.0"
with pytest.MonkeyPatch.context() as patch:
    patch.setattr(Scheduler, "_preempt_request", lambda self, request: None)
    with pytest.raises(ValueError, match="_preempt_request does not take"):
        StructuredOutputsConfig(backend="maskwright")
assert Scheduler.update_from_output is stock
StructuredOutputsConfig(backend="maskwright")
assert Scheduler.update_from_output is not stock

from maskwright.cli.main import main
assert main(["doctor"]) == 0
"""
    said = run_in_new_process(script)
    assert "Maskwright on vLLM 0.99.0: it has not been tried" in said
    assert re.search(r"vLLM .*works, but\n.*it has not been tried", said)
