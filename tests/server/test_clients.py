"""The libraries that people write agents with, against a real server and a real model."""

import asyncio
import dataclasses
import json
import re
import runpy
from pathlib import Path
from typing import Literal

import instructor
import pydantic
import pydantic_ai
import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from maskwright.server.planning import DEFAULT_SETTINGS

ROOT = Path(__file__).parents[2]
QUESTION = "Ada is 36 and lives in Oslo. Describe her."
MESSAGES = [{"role": "user", "content": QUESTION}]


class Person(pydantic.BaseModel):
    name: str = pydantic.Field(pattern="^[A-Z][a-z]{1,6}$")
    age: int = pydantic.Field(ge=10, le=99)
    city: Literal["Oslo", "Paris"]


@pytest.fixture
def server(start_server, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    # Under `backtrack`, much of so short an answer would be held back until its end.
    return start_server(
        max_tokens=100, settings=dataclasses.replace(DEFAULT_SETTINGS, on_violation="resample")
    )


@pytest.fixture(params=[OpenAIChatModel, OpenAIResponsesModel])
def agent(request, server):
    def make(**settings):
        provider = OpenAIProvider(base_url=str(server.client.base_url), api_key="k")
        model_settings = {"temperature": 0, "parallel_tool_calls": False}
        model = request.param("smol", provider=provider)
        return pydantic_ai.Agent(model, retries=0, model_settings=model_settings, **settings)

    return make


@pytest.fixture(params=[False, True], ids=["chat", "responses"])
def langchain(request, server):
    url = str(server.client.base_url)
    return ChatOpenAI(model="smol", base_url=url, api_key="k", temperature=0, use_responses_api=request.param)


def test_pydantic_ai_streams_a_typed_output(agent):
    async def stream():
        async with agent(output_type=Person).run_stream(QUESTION) as run:
            return await run.get_output()

    assert isinstance(asyncio.run(stream()), Person)


def test_pydantic_ai_runs_a_tool_and_sends_back_its_result(agent, model):
    asked = []

    def age_of(name: Literal["Ada", "Bob"]) -> str:
        asked.append(name)
        return "She turned 36 in May."

    # So small a model must be made to call the tool, and then to stop calling it.
    async def once(_, definition):
        return None if asked else definition

    made = agent(output_type=pydantic_ai.NativeOutput(Person), tools=[pydantic_ai.Tool(age_of, prepare=once)])
    run = made.run(QUESTION, model_settings=lambda _: {} if asked else {"tool_choice": "required"})
    assert isinstance(asyncio.run(run).output, Person)
    assert len(asked) == 1
    assert b"She turned 36 in May." in model.vocab.decode(model.passes[-1][0])


@pytest.mark.parametrize("mode", ["TOOLS", "JSON_SCHEMA", "RESPONSES_TOOLS"])
def test_instructor_streams_an_object_as_it_grows(server, mode):
    client = instructor.from_openai(server.client, mode=instructor.Mode[mode])
    settings = {"model": "smol", "response_model": Person, "temperature": 0, "max_retries": 0}
    whole = client.create(messages=list(MESSAGES), **settings)
    partials = [
        each.model_dump(exclude_none=True)
        for each in client.create_partial(messages=list(MESSAGES), **settings)
    ]
    assert partials[-1] == whole.model_dump()
    assert any(0 < len(partial) < 3 for partial in partials)


def test_langchain_structured_output(langchain):
    assert isinstance(langchain.with_structured_output(Person).invoke(QUESTION), Person)


def test_langchain_streams_a_call_and_sends_back_its_result(langchain, model):
    @tool
    def weather(city: Literal["Oslo", "Paris"]) -> str:
        """The weather in a city."""
        return "Sleet, 2 degrees"

    question = HumanMessage("What is the weather in Oslo?")
    bound = langchain.bind_tools([weather], tool_choice="any", parallel_tool_calls=False)
    first, *chunks = bound.stream([question])
    reply = sum(chunks, first)
    (call,) = reply.tool_calls
    assert sum(bool(part["args"]) for chunk in chunks for part in chunk.tool_call_chunks) > 1
    assert langchain.invoke([question, reply, weather.invoke(call)], max_tokens=3).text
    assert b"Sleet, 2 degrees" in model.vocab.decode(model.passes[-1][0])


def test_the_example_of_a_tool_call(server, capsys):
    runpy.run_path(str(ROOT / "examples/call_tool.py"))["main"](str(server.client.base_url))
    call, answer = capsys.readouterr().out.split("\n", 1)
    assert call == "temperature('Oslo')"
    assert answer.strip()


def test_the_guide_s_tool_call(server, capsys):
    (code,) = re.findall(r"not run -->\n```python\n(.*?)```", (ROOT / "docs/guide.md").read_text(), re.DOTALL)
    code = code.replace("http://127.0.0.1:8000/v1", str(server.client.base_url))
    exec(code.replace("HuggingFaceTB/SmolLM2-135M-Instruct", "smol"), {})
    assert json.loads(capsys.readouterr().out) == {"city": "Oslo"}
