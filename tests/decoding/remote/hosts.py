"""Servers on loopback whose model is a `Talker`: the embedded one, and a stand-in for vLLM and SGLang."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import uvicorn

from maskwright.decoding.sampling import log_softmax
from maskwright.instruction import text_of
from maskwright.server.app import create_app
from tests.decoding.talkers import END, Talker


class ServedTalker(Talker):
    chat_template = "a template"
    max_length = 100_000

    def encode_chat(self, messages, **_):
        return super().encode_chat([{**each, "content": text_of(each)} for each in messages])


@contextmanager
def embedded(model, port=0, **settings):
    app = create_app(model, "talker", max_batch=8, max_queue=64, max_tokens=4096, **settings)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0))
    with socket.create_server(("127.0.0.1", port)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


class Host(ThreadingHTTPServer):
    """It enforces no constraint, as a server with another backend may not. Each byte is a token.

    `before(body)` may return a status and a body, to be sent in the place of a chat's reply.
    """

    def __init__(self, model, owner):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model, self.url = model, f"http://127.0.0.1:{self.server_port}"
        self.cards = [{"id": "m", "owned_by": owner, "max_model_len": model.max_length}]
        self.before = lambda body: None
        self.chats, self.keys = [], []

    def chat(self, body):
        tokens, entries = self.model.encode_chat(body["messages"]), []
        while len(entries) < body.get("max_tokens", 9999) and not (entries and tokens[-1] == END):
            row = self.scores(tokens)
            best = [
                {"logprob": row[each], "bytes": list(b"<|im_end|>") if each == END else [each]}
                for each in np.argsort(-row)[:5].tolist()
            ]
            entries.append({**best[0], "top_logprobs": best})
            tokens.append(int(row.argmax()))
        text = bytes(each for each in tokens[-len(entries) :] if each != END).decode()
        choice = {"message": {"content": text}, "finish_reason": "stop" if tokens[-1] == END else "length"}
        choice["logprobs"] = {"content": entries} if body.get("logprobs") else None
        usage = {"prompt_tokens": len(tokens) - len(entries), "completion_tokens": len(entries)}
        return {"choices": [choice], "usage": usage}

    def scores(self, tokens):
        return log_softmax(self.model.logits([tokens])[0]).astype(float)

    def tokenize(self, body):
        is_chat = "messages" in body
        return {"tokens": self.model.encode_chat(body["messages"]) if is_chat else [*body["prompt"].encode()]}

    def completions(self, body):
        rows = [self.scores(each) for each in body["prompt"]]
        tops = [{f"token_id:{each}": row[each] for each in body["logprob_token_ids"]} for row in rows]
        return {
            "choices": [{"index": at, "logprobs": {"top_logprobs": [top]}} for at, top in enumerate(tops)]
        }

    def generate(self, body):
        rows = [self.scores(each) for each in body["input_ids"]]
        found = [[[row[each], each, None] for each in body["token_ids_logprob"]] for row in rows]
        return [{"meta_info": {"output_token_ids_logprobs": [each]}} for each in found]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send(200, {"data": self.server.cards})

    def do_POST(self):
        host, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        host.keys.append(self.headers["Authorization"])
        if self.path == "/v1/chat/completions":
            host.chats.append(body)
            self.send(*(host.before(body) or (200, host.chat(body))))
        else:
            routes = {
                "/tokenize": host.tokenize,
                "/v1/completions": host.completions,
                "/generate": host.generate,
            }
            self.send(200, routes[self.path](body))

    def send(self, status, data):
        """A text is sent as a stream of events."""
        is_stream = isinstance(data, str)
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
            self.end_headers()
            self.wfile.write((data if is_stream else json.dumps(data)).encode())

    def log_message(self, *_):
        pass


@contextmanager
def stand_in(model, owner):
    with Host(model, owner) as host:
        threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield host
        finally:
            host.shutdown()
