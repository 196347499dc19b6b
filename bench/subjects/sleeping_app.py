"""A WSGI application that occupies its worker for the query's `seconds`."""

import time
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qs


def application(environ: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
    """Answers with the times at which the work began and ended."""
    began = time.monotonic()
    time.sleep(float(parse_qs(environ["QUERY_STRING"])["seconds"][0]))
    body = f"{began} {time.monotonic()}".encode()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
