"""Django middleware, for both WSGI and ASGI."""

import asyncio
import weakref
from typing import Any

from asgiref import sync
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpResponse
from django.utils.deprecation import MiddlewareMixin

from . import _process, _waiting, asgi, wsgi
from ._errors import Error, RateLimited, _BodyNeeded
from ._frameworks import denial_response
from ._middleware import DECISION
from ._native import RATEMAP_BODY_MAX, Decision, merge_headers
from ._refusal import ErrorResponse


class DenialMiddleware(MiddlewareMixin):  # type: ignore[misc]
    """Responds with 429 and the rate limit headers when a view raises RateLimited."""

    def process_exception(self, request: Any, exception: Exception) -> object:
        if not isinstance(exception, RateLimited):
            return None
        body, headers = denial_response(exception, request.META)
        return HttpResponse(body, status=429, headers=headers)


def _add_headers(response: Any, ours: object) -> None:
    """A Django response has one line for each name, so the items of a list are joined."""
    values: dict[str, list[str]] = {}
    for name, value in merge_headers(response.items(), ours, False):
        values.setdefault(name.lower(), [name]).append(value)
    for name, *items in values.values():
        response[name] = ", ".join(items)


def _end_on_close(request: Any, decision: Decision) -> None:
    """Django closes a request when the server has closed its response."""
    close_files, end = request.close, weakref.finalize(request, decision._end)

    def close() -> None:
        end()
        close_files()

    request.close = close


class _Checker(wsgi.RateLimitMiddleware):
    """Checks a Django request. Its target is read as the server gave it."""

    def _django_body(self, request: Any) -> bytes:
        try:
            if int(request.META.get("CONTENT_LENGTH") or 0) > RATEMAP_BODY_MAX:
                return bytes(RATEMAP_BODY_MAX + 1)  # it is refused, so it need not be read
            return bytes(request.body)
        except Exception as error:  # each server has its own exceptions
            raise self._invalid(f"the body cannot be read ({type(error).__name__})") from None

    def begin(self, request: Any) -> Decision | None:
        meta = request.META
        target = asgi._target(request.scope) if hasattr(request, "scope") else self._target(meta)
        arguments = request, request.method, target, meta.get("REMOTE_ADDR") or "", meta
        try:
            return self._begin(*arguments, None)
        except _BodyNeeded:
            return self._begin(*arguments, self._django_body(request))

    def decide(self, request: Any) -> _waiting.Steps[tuple[Decision | None, Any]]:
        """Returns the decision, and the response if the request is refused."""
        yield from _waiting.prepare(self._limiter)
        try:
            if (decision := self.begin(request)) is not None and decision._must_wait:
                try:
                    yield from _waiting.resolve(decision, with_delay=True)
                except Error as error:
                    self._fail(error)
                    decision = None
            if decision is None or decision:
                return decision, None
            refusal = self._denial.for_request(self._limiter, request.META, decision)
        except ErrorResponse as error:
            decision, refusal = None, error.for_request(self._limiter, request.META)
        headers = [line for line in refusal.headers if line[0] != "Content-Length"]
        return decision, HttpResponse(refusal.body, status=refusal.status, headers=dict(headers))


class RateLimitMiddleware:
    """Limits requests by the policy file that the setting RATEMAP_CONFIG names. The setting
    RATEMAP_OPTIONS may hold `policy`, `key`, `cost`, `status` and `on_error`."""

    sync_capable = async_capable = True

    def __init__(self, get_response: Any) -> None:
        if not (config := getattr(settings, "RATEMAP_CONFIG", None)):
            raise ImproperlyConfigured("set RATEMAP_CONFIG to the path of a ratemap policy file")
        options = getattr(settings, "RATEMAP_OPTIONS", {})
        self._checker = _Checker(get_response, config, denied=None, **options)
        self._get_response, self._is_async = get_response, sync.iscoroutinefunction(get_response)
        if self._is_async:
            sync.markcoroutinefunction(self)

    def __call__(self, request: Any) -> Any:
        if self._is_async:
            return self._call_async(request)
        decision, refusal = _waiting.run(self._checker.decide(request))
        with _Exchange(request, decision) as exchange:
            return exchange.finish(refusal or self._get_response(request))

    async def _call_async(self, request: Any) -> Any:
        decision, refusal = await _waiting.run_async(self._checker.decide(request))

        # After a hang-up, Django may cancel the task later on, and then it closes nothing.
        if decision is not None and (task := asyncio.current_task()):
            end = decision._end
            task.add_done_callback(lambda done: done.cancelled() and end())
        with _Exchange(request, decision) as exchange:
            return exchange.finish(refusal or await self._get_response(request))


class _Exchange:
    """Follows a checked request to its response, and ends it if there is none."""

    def __init__(self, request: Any, decision: Decision | None) -> None:
        self._request, self._decision = request, decision
        if decision is not None:
            request.META[DECISION], self._headers = decision, decision._save_headers()

    def __enter__(self) -> "_Exchange":
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind and self._decision is not None:
            self._decision._end()

    def finish(self, response: Any) -> Any:
        if (decision := self._decision) is None:
            return response
        if decision._needs_response or decision._has_permit:
            decision._respond(response.status_code, list(response.items()))
            _process.drain_log()
            _end_on_close(self._request, decision)
        _add_headers(response, self._headers)
        return response
