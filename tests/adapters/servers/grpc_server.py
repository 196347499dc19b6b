"""Runs `ratemap serve --envoy`, and calls it with grpcio or with single HTTP/2 frames."""

import functools
import importlib.util
import os
import socket
import struct
import subprocess
import tempfile
from pathlib import Path

import grpc
import h2.connection
import h2.events
from harness import EXAMPLES, RATEMAP, TIMEOUT, WORKERS, Answer, Server, program

SERVICE = "envoy.service.ratelimit.v3.RateLimitService"
METHOD = f"/{SERVICE}/ShouldRateLimit"
OK, OVER_LIMIT = 1, 2

# The tests fork only to start programs, and gRPC's fork handlers can hang such a child.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"


@functools.cache
def messages():
    with tempfile.TemporaryDirectory() as folder:
        command = [program("protoc"), f"-I{EXAMPLES}", f"--python_out={folder}", "rls.proto"]
        subprocess.run(command, check=True)
        spec = importlib.util.spec_from_file_location("rls", Path(folder, "rls_pb2.py"))
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return module


def descriptor(fields=None, **entries):
    pairs = [{"key": key, "value": value} for key, value in entries.items()]
    return {"entries": pairs} | (fields or {})


def request(*descriptors, domain="edge", **more):
    message = messages().RateLimitRequest(domain=domain, descriptors=descriptors, **more)
    return message.SerializeToString()


def framed(message, flag=0):
    return struct.pack("!BI", flag, len(message)) + message


class Envoy(Server):
    def __init__(self, site, workers=WORKERS, options=()):
        super().__init__(site)
        self.worker_count, self.options = workers, options
        self.http_port = site.free_port()
        self.channel = grpc.insecure_channel(
            f"127.0.0.1:{self.port}", [("grpc.enable_http_proxy", 0)]
        )
        site.addCleanup(self.channel.close)

    def command(self):
        addresses = ["--listen", f"127.0.0.1:{self.http_port}", "--envoy", f"127.0.0.1:{self.port}"]
        workers = ["--workers", str(self.worker_count)]
        return [RATEMAP, "serve", "-c", self.site.config, *addresses, *workers, *self.options]

    def is_ready(self):
        return "listening on" in self.log()

    def method(self, path=METHOD):
        return self.channel.unary_unary(path)

    def call(self, *descriptors, **more):
        response = self.method()(request(*descriptors, **more), TIMEOUT, wait_for_ready=True)
        return messages().RateLimitResponse.FromString(response)

    def ask_for(self, *descriptors):
        """The answer as Envoy would give it to its client."""
        response = self.call(*descriptors)
        headers = {header.key: header.value for header in response.response_headers_to_add}
        return Answer({OK: 200, OVER_LIMIT: 429}[response.overall_code], headers, response.raw_body)


class RawClient:
    """One HTTP/2 connection, which may break the rules."""

    def __init__(self, server):
        self.socket = server.site.enterContext(server.connect())
        self.http2 = h2.connection.H2Connection()
        self.http2.config.header_encoding = "ascii"
        self.http2.initiate_connection()
        self.events = []
        self.flush()

    def flush(self):
        self.socket.sendall(self.http2.data_to_send())

    def start(self, body=b"", is_whole=True, **headers):
        stream = self.http2.get_next_available_stream_id()
        usual = {":method": "POST", ":scheme": "http", ":authority": "test", ":path": METHOD}
        lines = usual | {"content-type": "application/grpc", "te": "trailers"} | headers
        self.http2.send_headers(stream, list(lines.items()))
        self.http2.send_data(stream, body, end_stream=is_whole)
        self.flush()
        return stream

    def receive(self):
        try:
            data = self.socket.recv(65536)
        except ConnectionResetError:
            return False
        self.events += self.http2.receive_data(data)
        return bool(data)

    def await_event(self, kind, stream=None):
        """Returns None if the connection ends first."""
        while True:
            for event in self.events:
                if isinstance(event, kind) and stream in (None, getattr(event, "stream_id", None)):
                    return event
            if not self.receive():
                return None

    def result(self, stream):
        """The response's headers and trailers."""
        self.await_event(h2.events.StreamEnded, stream)
        own = [event for event in self.events if getattr(event, "stream_id", None) == stream]
        return {name: value for event in own for name, value in getattr(event, "headers", ())}

    def status_of(self, body, **more):
        result = self.result(self.start(body, **more))
        return int(result.get("grpc-status", result[":status"]))

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()
