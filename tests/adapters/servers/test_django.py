"""The Django middleware under WSGI and ASGI."""

from functools import partial

import python_server
from conformance import Conformance, keep_only
from harness import Site, without_sanitizer


@without_sanitizer
class Wsgi(Conformance, Site):
    server_type = python_server.DjangoMiddleware
    notices_hang_ups = False
    takes_chunked_bodies = False  # Django reads one as empty


@without_sanitizer
class CurrentAsgi(Conformance, Site):
    server_type = partial(python_server.AsyncDjangoMiddleware, is_current=True)


# It differs only in how it reads a target and a body, and in how it waits and ends a request.
keep_only(CurrentAsgi, "spelling_of_a_path|body|permit|delay|settled|streamed")
