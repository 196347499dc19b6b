"""An exception handler for Starlette and FastAPI."""

from typing import Any, cast

from starlette.responses import PlainTextResponse

from ._errors import RateLimited
from ._frameworks import denial_response

__all__ = ["denial_handler"]


async def denial_handler(request: object, denial: Exception) -> Any:
    """Responds to RateLimited with 429 and the rate limit headers."""
    request_headers = list(getattr(request, "scope", {}).get("headers", ()))
    body, headers = denial_response(cast(RateLimited, denial), request_headers)
    return PlainTextResponse(body, 429, headers)
