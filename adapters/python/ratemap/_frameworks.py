"""What web frameworks need to answer a RateLimited with 429."""

import math
import sys
from functools import cache
from typing import Any

from ._errors import RateLimited
from ._refusal import ErrorResponse, Headers

_DENIAL = ErrorResponse(429)


def _limit_headers(denial: RateLimited) -> dict[str, str]:
    """A denial has no decision if it was pickled, or if the program created it."""
    if hasattr(denial, "decision"):
        return dict(denial.decision.headers())
    wait = denial.retry_after
    return {"Retry-After": str(math.ceil(wait))} if math.isfinite(wait) else {}


def denial_response(denial: RateLimited, request_headers: object) -> tuple[bytes, dict[str, str]]:
    """Returns the body and the headers. `request_headers` is an environ or a list of pairs."""
    response = _DENIAL
    if hasattr(denial, "decision"):
        response = response.for_request(denial.decision._limiter, request_headers, denial.decision)
    headers = dict(response.headers) | _limit_headers(denial)
    del headers["Content-Length"]  # other middleware may change the body
    return response.body, headers


class _FlaskDenial(RateLimited):
    response = None

    def __reduce__(self) -> Any:
        return RateLimited, (self.policy, self.retry_after)

    def __repr__(self) -> str:
        return Exception.__repr__(self)

    def _additions(self, environ: object) -> tuple[str | None, bytes, Headers]:
        return self.decision._limiter._refusal(environ or {}, 429, self.decision) or (None, b"", [])

    def get_body(self, environ: object = None, *rest: object, **more: object) -> str:
        werkzeug: Any = super()
        return self._additions(environ)[1].decode() or werkzeug.get_body(environ, *rest, **more)

    def get_headers(self, environ: object = None, *_: object, **__: object) -> Headers:
        content_type, _body, cors = self._additions(environ)
        content_type = content_type or "text/html; charset=utf-8"
        return [("Content-Type", content_type), *_limit_headers(self).items(), *cors]


@cache
def _flask_class(too_many_requests: type[Exception]) -> type[RateLimited]:
    return type("RateLimited", (_FlaskDenial, too_many_requests), {"__module__": "ratemap"})


def denial_class() -> type[RateLimited]:
    """During a Flask request, returns a subclass that is also Werkzeug's TooManyRequests, unless
    Flask would then pass the denial to a different one of the program's handlers."""
    flask: Any = sys.modules.get("flask")
    if not getattr(flask, "has_request_context", bool)():  # missing while Flask is being imported
        return RateLimited

    too_many_requests = sys.modules["werkzeug.exceptions"].TooManyRequests
    handlers = flask.current_app.error_handler_spec
    handled = {
        exception
        for scope in (None, *flask.request.blueprints)
        for code in (None, 429)
        for exception in handlers.get(scope, {}).get(code, ())
    }
    has_http_handler = any(issubclass(too_many_requests, kind) for kind in handled - {Exception})
    if RateLimited in handled or (Exception in handled and has_http_handler):
        return RateLimited
    return _flask_class(too_many_requests)
