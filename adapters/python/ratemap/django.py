"""Django middleware. Django has no exception of its own that gives a 429 response."""

from typing import Any

from django.http import HttpResponse
from django.utils.deprecation import MiddlewareMixin

from ._errors import RateLimited
from ._frameworks import denial_response

__all__ = ["DenialMiddleware"]


class DenialMiddleware(MiddlewareMixin):  # type: ignore[misc]
    """Responds with 429 and the rate limit headers when a view raises RateLimited."""

    def process_exception(self, request: Any, exception: Exception) -> object:
        if not isinstance(exception, RateLimited):
            return None
        body, headers = denial_response(exception, request.META)
        return HttpResponse(body, status=429, headers=headers)
