"""A FastAPI app that streams a typed object while the model writes it.

Run it as `MODEL=NAME_OR_ADDRESS uvicorn examples.web_app:app`, and then:

    curl -N localhost:8000/city -H 'Content-Type: application/json' -d '{"text": "Describe Paris."}'

Concurrent requests share the model's forward passes, and a client that leaves stops its own work.
"""

import json
import os

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

import maskwright as mw

MODEL = os.environ.get("MODEL", "HuggingFaceTB/SmolLM2-360M-Instruct")
app = FastAPI()


class Question(BaseModel):
    text: str = Field(max_length=2000)


class City(BaseModel):
    name: str
    country: str
    is_capital: bool


async def lines(question):
    try:
        async for item in mw.astream(MODEL, question, City):
            # A partial value is a plain dict, and each replaces the one before. Only the last is a City.
            line = {"city": item.model_dump()} if isinstance(item, City) else {"partial": item}
            yield json.dumps(line) + "\n"
    except (mw.GenerationError, mw.ServerError, ValueError) as error:
        # The status has been sent by now.
        yield json.dumps({"error": str(error)}) + "\n"


@app.post("/city")
async def city(question: Question):
    return StreamingResponse(lines(question.text), media_type="application/x-ndjson")
