"""The applications that the Python servers run, each behind the middleware.

A framework's application names the handler that a request reached: "login" for /login and
/auth/login, "api" for anything under /api/, and otherwise "ok".
"""

import asyncio
import os
import socket
import sys
import time
from importlib import import_module
from urllib.parse import parse_qsl

FRAMEWORK = os.environ["FRAMEWORK"]
HANDLERS = {"login": "login", "auth/login": "login", "api/{}": "api", "{}": "ok", "": "ok"}


def call_backend():
    with socket.create_connection(("127.0.0.1", int(os.environ["BACKEND"]))) as backend:
        backend.sendall(b"GET /held HTTP/1.0\r\n\r\n")
        backend.recv(1)


def parse_reply(path, query):
    """Returns the options and the response headers that a request asks for; see harness.Backend."""
    pairs = parse_qsl(query) if path == "/own" or path.startswith("/reply") else []
    options = {"status": 200, "pause": 0} | dict(pairs)
    options["is_held"] = "wait" in options or path.startswith("/held")
    return options, [pair for pair in pairs if pair[0] not in ("status", "wait", "pause")]


def plain_wsgi(environ, start_response):
    """A generator, so that its work is done after the middleware has returned."""
    options, headers = parse_reply(environ["PATH_INFO"], environ["QUERY_STRING"])
    body = (environ["PATH_INFO"].startswith("/reply") and environ["wsgi.input"].read()) or b"ok"
    if options["is_held"]:
        call_backend()
    start_response(f"{options['status']} Status", [("Content-Length", str(len(body))), *headers])
    if options["pause"]:
        yield body[:1]
        time.sleep(float(options["pause"]))
        body = body[1:]
    yield body


async def reply_in_asgi(scope, receive, send):
    options, own = parse_reply(scope["path"], scope["query_string"].decode("latin-1"))
    body, has_more = b"", scope["path"].startswith("/reply")
    while has_more:
        message = await receive()
        body, has_more = body + message.get("body", b""), message.get("more_body")
    body = body or b"ok"
    if options["is_held"]:
        await asyncio.to_thread(call_backend)
    headers = [(name.lower().encode(), value.encode()) for name, value in own]
    await send(
        {"type": "http.response.start", "status": int(options["status"]), "headers": headers}
    )
    if options["pause"]:
        await send({"type": "http.response.body", "body": body[:1], "more_body": True})
        await asyncio.sleep(float(options["pause"]))
        body = body[1:]
    await send({"type": "http.response.body", "body": body})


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
        await reply_in_asgi(scope, receive, send)


def flask_app():
    app = import_module("flask").Flask(__name__)
    for rule, name in HANDLERS.items():
        path = "/" + rule.format("<path:rest>")
        app.add_url_rule(path, path, lambda name=name, **_: name, methods=["GET", "POST"])
    return app


def django_app(kind):
    from django import conf, http, urls

    sys.modules[__name__].urlpatterns = [
        urls.path(rule.format("<path:rest>"), lambda _, name=name, **__: http.HttpResponse(name))
        for rule, name in HANDLERS.items()
    ]
    conf.settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="test")
    return getattr(import_module(f"django.core.{kind}"), f"get_{kind}_application")()


def reply_in_django(request, **_):
    """plain_wsgi as a view."""
    from django import http

    options, headers = parse_reply(request.path, request.META["QUERY_STRING"])
    body = (request.path.startswith("/reply") and request.body) or b"ok"
    if options["is_held"]:
        call_backend()

    def in_two_parts():
        yield body[:1]
        time.sleep(float(options["pause"]))
        yield body[1:]

    more = {"status": int(options["status"]), "headers": dict(headers)}
    if options["pause"]:
        return http.StreamingHttpResponse(in_two_parts(), **more)
    return http.HttpResponse(body, **more)


def with_django_middleware(kind):
    from django import conf, urls

    sys.modules[__name__].urlpatterns = [urls.re_path("", reply_in_django)]
    conf.settings.configure(
        ROOT_URLCONF=__name__,
        ALLOWED_HOSTS=["*"],
        SECRET_KEY="test",
        MIDDLEWARE=["ratemap.django.RateLimitMiddleware"],
        RATEMAP_CONFIG=os.environ["LIMITS"],
        RATEMAP_OPTIONS={"on_error": os.environ["ON_ERROR"]},
    )
    app = getattr(import_module(f"django.core.{kind}"), f"get_{kind}_application")()
    os.write(2, b"loaded\n")
    return app


def starlette_app():
    from starlette import applications, responses, routing

    routes = [
        routing.Route("/" + rule.format("{rest:path}"), responses.PlainTextResponse(name))
        for rule, name in HANDLERS.items()
    ]
    return applications.Starlette(routes=routes)


def limited(kind, plain):
    app = {
        "plain": lambda: plain,
        "flask": flask_app,
        "django": lambda: django_app(kind),
        "starlette": starlette_app,
    }[FRAMEWORK]()
    middleware = import_module(f"ratemap.{kind}").RateLimitMiddleware
    limited = middleware(app, os.environ["LIMITS"], on_error=os.environ["ON_ERROR"])
    os.write(2, b"loaded\n")
    return limited


def wsgi():
    return limited("wsgi", plain_wsgi)


def asgi():
    return limited("asgi", plain_asgi)
