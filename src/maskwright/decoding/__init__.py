"""Running a model under a constraint: sampling with recovery, beam search, batches and labels."""

from maskwright.decoding.batches import generate_many
from maskwright.decoding.decoder import Decoder, Model
from maskwright.decoding.job import Job
from maskwright.decoding.labels import classify
from maskwright.decoding.one_call import generate
from maskwright.decoding.options import Options
from maskwright.decoding.remote.server import Server, ServerError
from maskwright.decoding.results import Answer, FieldReport, GenerationError, Result, TraceStep
from maskwright.decoding.streams import agenerate, astream, stream
from maskwright.errors import BudgetWarning
from maskwright.request.recovery import Recovery

__all__ = [
    "Answer",
    "BudgetWarning",
    "Decoder",
    "FieldReport",
    "GenerationError",
    "Job",
    "Model",
    "Options",
    "Recovery",
    "Result",
    "Server",
    "ServerError",
    "TraceStep",
    "agenerate",
    "astream",
    "classify",
    "generate",
    "generate_many",
    "stream",
]
