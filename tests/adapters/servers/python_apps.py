"""The applications that the Python servers run, each behind the middleware."""

import os
import socket
from importlib import import_module


def call_backend():
    with socket.create_connection(("127.0.0.1", int(os.environ["BACKEND"]))) as backend:
        backend.sendall(b"GET /held HTTP/1.0\r\n\r\n")
        backend.recv(1)


def plain_wsgi(environ, start_response):
    """A generator, so that its work is done after the middleware has returned."""
    if environ["PATH_INFO"].startswith("/held"):
        call_backend()
    start_response("200 OK", [("Content-Length", "2")])
    yield b"ok"


async def plain_asgi(scope, receive, send):
    if scope["type"] == "lifespan":
        for stage in "startup", "shutdown":
            await receive()
            await send({"type": f"lifespan.{stage}.complete"})
    elif scope["type"] == "websocket":
        await receive()
        await send({"type": "websocket.accept"})
        await receive()
    else:
        if scope["path"].startswith("/held"):
            await import_module("asyncio").to_thread(call_backend)
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"ok"})


def limited(kind, app):
    middleware = import_module(f"ratemap.{kind}").RateLimitMiddleware
    limited = middleware(app, os.environ["LIMITS"], on_error=os.environ["ON_ERROR"])
    os.write(2, b"loaded\n")
    return limited


def wsgi():
    return limited("wsgi", plain_wsgi)


def asgi():
    return limited("asgi", plain_asgi)
