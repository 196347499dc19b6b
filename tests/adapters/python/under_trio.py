"""The ASGI middleware under trio. test_settlement.py runs this in a Python that has trio."""

import trio
from support import Case, hourly

from ratemap.asgi import RateLimitMiddleware  # isort: skip


class Trio(Case):
    def test_a_body_is_read_and_a_response_or_a_cancellation_is_settled(self):
        login = "[route login]\nmatch = /*\napply = ten by json:user\ncharge_on = 401 499\n"
        limiter = self.limiter(hourly("ten") + login)
        scope = {"type": "http", "path": "/", "headers": [(b"content-type", b"application/json")]}

        async def receive():
            await trio.sleep(0)
            return {"type": "http.request", "body": b'{"user": "kim"}'}

        async def request(status):
            async def app(_, receive, send):
                self.assertIn(b"kim", (await receive())["body"])
                if not status:
                    cancellation.cancel()
                    await trio.sleep_forever()
                await send({"type": "http.response.start", "status": status})

            with trio.CancelScope() as cancellation:
                await RateLimitMiddleware(app, limiter)(scope, receive, lambda _: trio.sleep(0))

        for status, remaining in (200, 10), (401, 9), (None, 8):
            trio.run(request, status)
            self.assertEqual(limiter.peek("ten", "kim").remaining, remaining)
