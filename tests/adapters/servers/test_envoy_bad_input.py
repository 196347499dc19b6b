"""The gRPC listener with clients that break the protocol, are slow, or disappear."""

import struct
from contextlib import suppress
from pathlib import Path

import grpc
from grpc_server import OK, RawClient, descriptor, framed, request
from h2 import errors, events, settings
from harness import PRELOAD, TIMEOUT, wait_until
from test_envoy import BY_USER, KIM, EnvoySite

INVALID_ARGUMENT, DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED, UNIMPLEMENTED, INTERNAL = 3, 4, 8, 12, 13
LARGEST = 256 * 1024


def frame(kind, stream, payload, flags=0):
    return struct.pack("!I", len(payload))[1:] + struct.pack("!BBI", kind, flags, stream) + payload


class BadInput(EnvoySite):
    def serve_one(self, *options):
        server = self.serve(BY_USER, workers=1, options=options)
        (self.worker,) = server.workers()
        return server

    def assert_still_serves(self, server):
        self.assertEqual(server.call(descriptor(user="ann")).overall_code, OK)
        self.assertEqual(server.workers(), [self.worker])
        self.assertEqual(self.remaining("ten", "kim"), 10)

    def test_each_bad_call_gets_its_status_and_the_connection_goes_on(self):
        server = self.serve_one()
        client, good = RawClient(server), request(KIM)
        for status, body, headers in [
            (INTERNAL, b"", {}),
            (INTERNAL, framed(good)[:-1], {}),
            (INTERNAL, framed(good[:-1]), {}),
            (INTERNAL, framed(b"\xff" * 20), {}),
            (INTERNAL, framed(good, 1), {}),
            (UNIMPLEMENTED, framed(good, 1), {"grpc-encoding": "gzip"}),
            (UNIMPLEMENTED, framed(good) * 2, {}),
            (UNIMPLEMENTED, framed(good), {":path": "/grpc.health.v1.Health/Watch"}),
            (INVALID_ARGUMENT, framed(request()), {}),
            (INVALID_ARGUMENT, framed(request(KIM, domain="")), {}),
            (RESOURCE_EXHAUSTED, framed(request(*[KIM] * 65)), {}),
            (RESOURCE_EXHAUSTED, struct.pack("!BI", 0, 2**32 - 1), {"is_whole": False}),
            (405, framed(good), {":method": "PUT"}),
            (415, framed(good), {"content-type": "application/grpc+json"}),
            (0, framed(request(*[descriptor()] * 64)), {"content-type": "application/grpc+proto"}),
        ]:
            self.assertEqual(client.status_of(body, **headers), status, (body[:30], headers))
        self.assertEqual(self.stats()["http"]["invalid"], 11)
        self.assert_still_serves(server)

    def test_the_largest_message_is_read_and_a_larger_or_fuller_one_is_refused(self):
        server = self.serve_one()

        def of_length(length):
            overhead = len(request(descriptor(pad="x" * 200000))) - 200000
            return request(descriptor(pad="x" * (length - overhead)))

        self.assertTrue(server.method()(of_length(LARGEST), TIMEOUT))
        for message in of_length(LARGEST + 1), request() + b"\x12\x00" * 100000:
            self.assert_fails(grpc.StatusCode.RESOURCE_EXHAUSTED, server.method(), message, TIMEOUT)
        self.assert_still_serves(server)

    def test_invalid_http2_ends_only_that_connection(self):
        server = self.serve_one()
        for code, data in [
            (errors.ErrorCodes.PROTOCOL_ERROR, frame(0, 0, b"data on stream 0")),
            (errors.ErrorCodes.COMPRESSION_ERROR, frame(1, 1, b"\xff" * 8, flags=4)),
            (errors.ErrorCodes.FRAME_SIZE_ERROR, frame(6, 0, b"short")),
        ]:
            client = RawClient(server)
            client.socket.sendall(data)
            self.assertEqual(client.await_event(events.ConnectionTerminated).error_code, code)
        with server.send() as http1:
            self.assertEqual(http1.makefile("rb").read()[-4:], struct.pack("!I", 1))
        self.assert_still_serves(server)

    def test_a_stream_over_the_limit_is_refused(self):
        server = self.serve_one()
        client = RawClient(server)
        streams = [client.start(is_whole=False) for _ in range(257)]
        refusal = client.await_event(events.StreamReset)
        self.assertEqual(
            (refusal.stream_id, refusal.error_code), (streams[-1], errors.ErrorCodes.REFUSED_STREAM)
        )
        self.assert_still_serves(server)

    def test_slow_clients_time_out_but_a_connection_that_has_been_used_stays(self):
        server = self.serve_one("--idle-timeout", "1")
        silent, slow, closed_window = (RawClient(server) for _ in range(3))
        unmatched = framed(request(descriptor(other="x")))
        self.assertEqual(slow.status_of(unmatched), 0)
        closed_window.http2.update_settings({settings.SettingCodes.INITIAL_WINDOW_SIZE: 0})
        unread = closed_window.start(unmatched)

        self.assertEqual(
            slow.status_of(framed(request(KIM))[:-1], is_whole=False), DEADLINE_EXCEEDED
        )
        self.assertEqual(
            closed_window.await_event(events.StreamReset, unread).error_code,
            errors.ErrorCodes.CANCEL,
        )
        self.assertEqual(silent.await_event(events.ConnectionTerminated).error_code, 0)
        self.assertEqual(slow.status_of(unmatched), 0)
        self.assert_still_serves(server)

    def test_a_client_that_never_reads_is_disconnected(self):
        server = self.serve_one("--idle-timeout", "1")
        client = RawClient(server)
        self.assertEqual(client.status_of(framed(request(descriptor(other="x")))), 0)
        with self.assertRaises(ConnectionError):
            while True:  # each PING gets an answer, and the unknown frames keep it below a flood
                client.socket.sendall((frame(6, 0, bytes(8)) + frame(99, 0, bytes(32))) * 1000)
        self.assert_still_serves(server)

    def test_resets_of_streams_and_connections_leave_nothing_behind(self):
        server = self.serve_one()
        descriptors = Path(f"/proc/{self.worker}/fd")
        before = len([*descriptors.iterdir()])
        for _ in range(20):
            client = RawClient(server)
            with suppress(ConnectionError):
                for _ in range(100):
                    client.http2.reset_stream(client.start(framed(request(KIM))[:9], False))
                client.start(framed(request(KIM))[:9], False)
            client.reset()
        wait_until(lambda: len([*descriptors.iterdir()]) == before)
        self.assert_still_serves(server)

    def test_the_memory_of_unfinished_messages_is_bounded(self):
        server = self.serve_one()
        self.assertEqual(server.call(descriptor(user="ann")).overall_code, OK)
        body = struct.pack("!BI", 0, LARGEST) + bytes(16000)
        for _ in range(40):  # 480 MB in all
            client = RawClient(server)
            with suppress(ConnectionError):
                for stream in [client.start(is_whole=False) for _ in range(250)]:
                    client.socket.sendall(
                        frame(0, stream, body) + frame(0, stream, bytes(16000)) * 2
                    )
        wait_until(lambda: "so the largest are closed" in server.log(), server.log)
        self.assert_still_serves(server)
        if not PRELOAD:  # the sanitizer keeps freed memory
            peak_kib = Path(f"/proc/{self.worker}/status").read_text().split("VmHWM:")[1].split()[0]
            self.assertLess(int(peak_kib), 256 * 1024)
