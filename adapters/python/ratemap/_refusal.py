"""The responses that refuse a request."""

from http import HTTPStatus

from . import _native
from ._native import Core, Decision

Headers = list[tuple[str, str]]


class ErrorResponse(Exception):
    """A response that is sent instead of the application's. `code` is the library's error code."""

    def __init__(
        self, status: int, detail: str = "", code: int = _native.RATEMAP_ERR_SYSTEM
    ) -> None:
        try:
            phrase = HTTPStatus(status).phrase
        except ValueError:
            phrase = "Denied"
        self.status, self.detail, self.code = status, detail, code
        self.status_line = f"{status} {phrase}"
        self.cors: Headers = []
        self._set_body("text/plain; charset=utf-8", f"{phrase}{detail and ': '}{detail}\n".encode())

    def _set_body(self, content_type: str, body: bytes) -> None:
        self.body = body
        self.headers = [("Content-Type", content_type), ("Content-Length", str(len(body)))]

    def for_request(
        self, limiter: Core, headers: object, denial: Decision | None = None
    ) -> "ErrorResponse":
        """Applies `body` and `cors` in [http]. `headers` is an environ or a list of pairs."""
        additions = limiter._refusal(headers, self.status, self.code if denial is None else denial)
        if additions is None:
            return self
        response = ErrorResponse(self.status, self.detail, self.code)
        content_type, body, response.cors = additions
        if content_type:
            response._set_body(content_type, body)
        response.headers += response.cors
        return response

    def missing_cors(self, names: set[str]) -> Headers:
        """The CORS headers for a custom response that has these names, in lower case."""
        return [line for line in self.cors if line[0] == "Vary" or line[0].lower() not in names]
