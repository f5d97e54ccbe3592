"""Lets the server stop when it is told to, even while a client is slow to send its request."""

from __future__ import annotations

import asyncio
import os
import socket
import sys
from types import FrameType

import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from maskwright.guard.refusals import refuse

# What a body that is still arriving gets, once the server has been told to stop.
UPLOAD_GRACE_SECONDS = 2
_POLL_SECONDS = 0.1


class DrainingServer(uvicorn.Server):
    """On one signal it finishes the requests that have arrived whole. On a second it exits at once."""

    def __init__(self, app: ASGIApp) -> None:
        # Which proxies to believe is the guard's decision.
        config = uvicorn.Config(
            self._answer, interface="asgi3", lifespan="on", ws="none", proxy_headers=False
        )
        super().__init__(config)
        self._app = app
        self._is_drained = False
        self._uploads: set[asyncio.Future[Message]] = set()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # Once drained, uvicorn raises the first signal again, for the handler that it found.
        if self.should_exit and not self._is_drained:
            # `print` would raise if the signal has interrupted a write to the same stream.
            os.write(sys.stderr.fileno(), b"Exiting without waiting for open requests.\n")
            os._exit(0)
        super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        impatience = asyncio.create_task(self._end_uploads())
        try:
            await super().shutdown(sockets)
        finally:
            self._is_drained = True
            impatience.cancel()

    async def _end_uploads(self) -> None:
        await asyncio.sleep(UPLOAD_GRACE_SECONDS)
        while True:
            for upload in self._uploads:
                upload.cancel()
            await asyncio.sleep(_POLL_SECONDS)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_uploading, is_cut_off = scope["type"] == "http", False

        async def receive_unless_stopping() -> Message:
            nonlocal is_uploading, is_cut_off
            if not is_uploading:
                return await receive()
            upload = asyncio.ensure_future(receive())
            self._uploads.add(upload)
            try:
                await asyncio.wait([upload])
            finally:
                self._uploads.discard(upload)
                upload.cancel()
            if upload.cancelled():
                is_cut_off = True
                await refuse(send, 503, "shutting_down", "The server is stopping; send the request again.")
                return {"type": "http.disconnect"}
            is_uploading = upload.result().get("more_body", False)
            return upload.result()

        async def send_unless_cut_off(message: Message) -> None:
            if not is_cut_off:
                await send(message)

        await self._app(scope, receive_unless_stopping, send_unless_cut_off)
