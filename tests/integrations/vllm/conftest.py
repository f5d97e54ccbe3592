"""vLLM's own offline engine, in this process, around a scripted model."""

import functools
import importlib.util
import os

import pytest

from maskwright.integrations.vllm.versions import DRAFTS_FROM
from tests.live.servers import chosen_host


@pytest.fixture(scope="session")
def scripted():
    if importlib.util.find_spec("vllm") is None and not os.environ.get("REQUIRE_VLLM"):
        pytest.skip("vLLM is not installed; .ci/vllm runs these tests in an environment that has it")
    os.environ.update(VLLM_TARGET_DEVICE="cpu", VLLM_NO_USAGE_STATS="1", VLLM_HOST_IP="127.0.0.1")
    scripted = importlib.import_module("tests.integrations.vllm.scripted")
    importlib.import_module("vllm.plugins").load_general_plugins()
    return scripted


class Engine:
    def __init__(self, scripted, *, backend="maskwright", run_ahead=False, drafts=0, options=(), **arguments):
        from vllm import LLM

        if "vocab_size" in arguments:
            arguments["hf_overrides"] = {"vocab_size": arguments.pop("vocab_size")}
        if drafts == "maskwright":
            if scripted.SERIES < DRAFTS_FROM:
                pytest.skip("this vLLM has no registry of speculative methods")
            arguments["speculative_config"] = {"method": drafts}
        elif drafts:
            method = "ngram_gpu" if run_ahead else "ngram"
            arguments["speculative_config"] = {"method": method, "num_speculative_tokens": drafts}
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("VLLM_ENABLE_V1_MULTIPROCESSING", "0")
            self.llm = LLM(
                scripted.MODEL,
                structured_outputs_config={"backend": backend, **dict(options)},
                distributed_executor_backend=scripted.EchoModel,
                async_scheduling=run_ahead,
                max_model_len=256,
                max_num_seqs=16,
                enforce_eager=True,
                **arguments,
            )
        self.core = self.llm.llm_engine.engine_core.engine_core
        self.model = self.core.model_executor
        self.tokenizer = self.llm.get_tokenizer()

    def params(self, constraint, budget=False, **sampling):
        from vllm.sampling_params import SamplingParams, StructuredOutputsParams

        if budget:
            sampling["extra_args"] = {"maskwright_budget": True, **sampling.get("extra_args", {})}
        structured = StructuredOutputsParams(**constraint) if constraint else None
        return SamplingParams(structured_outputs=structured, **{"max_tokens": 100, **sampling})

    def run_all(self, prompts, params):
        return self.llm.generate(prompts, params, use_tqdm=False)

    def run(self, prompt, constraint, **sampling):
        """The one output for a prompt, which is also what the model would like to write."""
        return self.run_all([prompt], self.params(constraint, **sampling))[0].outputs[0]

    def token(self, text):
        (token,) = self.tokenizer.encode(text, add_special_tokens=False)
        return token


@pytest.fixture(scope="session")
def _engines(scripted):
    return functools.cache(functools.partial(Engine, scripted))


@pytest.fixture
def engine_with(_engines):
    """An engine with the given settings, shared between tests, whose model makes no faults."""

    def get(**settings):
        engine = _engines(**settings)
        engine.model.fault = None
        return engine

    return get


@pytest.fixture
def engine(engine_with):
    return engine_with()


SCHEDULING = {
    "sync": {},
    "async": {"run_ahead": True},
    "drafts": {"drafts": 3},
    "async drafts": {"run_ahead": True, "drafts": 3},
    "our drafts": {"run_ahead": True, "drafts": "maskwright"},
}


@pytest.fixture(params=SCHEDULING)
def scheduling(request):
    return SCHEDULING[request.param]


@pytest.fixture
def resampling(scheduling, scripted):
    """The kinds of scheduling under which this vLLM can take a token back."""
    if scripted.SERIES < (0, 27) and scheduling.get("run_ahead"):
        pytest.skip("this vLLM cannot drop a step that is under way")
    return scheduling


@pytest.fixture
def server(request):
    if chosen_host() != "vllm":
        pytest.skip("neither LIVE_VLLM_URL nor LIVE_VLLM_COMMAND names a vLLM server; see docs/vllm.md")
    return request.getfixturevalue("live_server")
