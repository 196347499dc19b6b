"""Sends requests to each server without a pause, and keeps every response."""

import http.client
import itertools
import threading
import time
from collections import Counter, namedtuple

from servers import wait_until

Response = namedtuple("Response", "server path status remaining")


def ask(server, path):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        response.read()
        return Response(server, path, response.status, response.getheader("X-RateLimit-Remaining"))
    finally:
        connection.close()


class Load:
    def __init__(self, servers, paths):
        self.servers = servers
        self.responses = []
        self.unanswered = []  # the paths of requests that a stopping server may have charged
        self.is_running = True
        self.threads = [
            threading.Thread(target=self.send, args=(server, paths), daemon=True)
            for server in servers * 2
        ]
        for thread in self.threads:
            thread.start()

    def send(self, server, paths):
        for path in itertools.takewhile(lambda _: self.is_running, itertools.cycle(paths)):
            try:
                self.responses.append(ask(server, path))
            except ConnectionRefusedError:
                time.sleep(0.01)
            except ConnectionError:
                self.unanswered.append(path)

    def wait_for_more(self, count=300):
        first = len(self.responses)

        def has_enough():
            counts = Counter(response.server for response in self.responses[first:])
            return all(counts[server] >= count for server in self.servers)

        wait_until(has_enough, f"{count} responses from each server")

    def stop(self):
        assert all(thread.is_alive() for thread in self.threads), "a client has failed"
        self.is_running = False
        for thread in self.threads:
            thread.join()

    def responses_to(self, path):
        return [response for response in self.responses if response.path == path]
