"""A private Redis server, and simulated hosts that share it. Each host has its own region."""

import http.client
import json
import shutil
import signal
import socket
import subprocess
from contextlib import closing

from harness import RATEMAP, Case, free_port, wait_until

PASSWORD = "correct-horse-battery"

# Long enough that a stalled machine causes no timeout, and that a check stays pending on demand.
LONG_TIMEOUT = "10s"


class Program:
    """A process whose stdout and stderr are captured in files."""

    def __init__(self, case, command):
        self.case = case
        self.files = [case.folder / f"{name}-{len(case.programs)}" for name in ["out", "err"]]
        with self.files[0].open("wb") as out, self.files[1].open("wb") as err:
            self.process = subprocess.Popen(command, stdout=out, stderr=err)
        case.programs.append(self)
        case.addCleanup(self.kill)

    def output(self):
        return self.files[0].read_text()

    def log(self):
        return self.files[1].read_text()

    def has_ended(self):
        return self.process.poll() is not None

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.signal(signal.SIGTERM)
        self.case.assertEqual(self.process.wait(timeout=30), 0, self.log())


class Redis(Program):
    def __init__(self, case, port):
        self.port = port
        options = ["--bind", "127.0.0.1", "--port", str(port), "--requirepass", PASSWORD]
        super().__init__(case, ["redis-server", *options, "--dir", case.folder, "--save", ""])
        wait_until(lambda: "Ready to accept" in self.output() or self.has_ended())


class Server(Program):
    def __init__(self, host, workers):
        options = ["--json", "--listen", "127.0.0.1:0", "--workers", str(workers)]
        super().__init__(host.case, [RATEMAP, "serve", "-c", host.config, *options])
        self.case.addCleanup(self.stop_cleanly)
        wait_until(lambda: "\n" in self.output() or self.has_ended())
        self.case.assertFalse(self.has_ended(), self.log())
        self.address = ("127.0.0.1", json.loads(self.output())["port"])

    def stop_cleanly(self):
        self.stop()
        self.case.assertNotRegex(self.log(), "Sanitizer|runtime error|replacing it")

    def get(self, path):
        with closing(http.client.HTTPConnection(*self.address, timeout=30)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            response.body = response.read().decode()
            return response

    def send(self, path):
        connection = socket.create_connection(self.address, timeout=30)
        self.case.addCleanup(connection.close)
        connection.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        return connection


class Host:
    def __init__(self, case, name, policies, timeout=LONG_TIMEOUT):
        self.case = case
        self.timeout = timeout
        self.region = case.folder / name
        self.config = case.folder / f"{name}.ini"
        self.configure(policies)

    def configure(self, policies):
        url = f"redis://:{PASSWORD}@127.0.0.1:{self.case.redis.port}"
        self.config.write_text(
            f"[ratemap]\nregion = {self.region}\n"
            f"[redis]\nurl = {url}\nhosts = 2\ntimeout = {self.timeout}\n{policies}"
        )

    def run(self, *arguments):
        return self.case.ratemap("-c", self.config, *arguments)

    def json_of(self, *arguments):
        done = self.run("--json", *arguments)
        self.case.assertIn(done.returncode, [0, 1], done.stderr)
        return json.loads(done.stdout)

    def counter(self, policy, name):
        return self.json_of("stats")["policies"][policy][name]

    def await_redis(self, reachable=True):
        wait_until(self.region.exists)
        wait_until(lambda: self.json_of("stats")["redis"]["reachable"] == reachable)

    def start(self, *arguments):
        return Program(self.case, [RATEMAP, "-c", self.config, *arguments])

    def sync(self, *arguments):
        syncer = self.start("sync", *arguments)
        self.await_redis()
        return syncer

    def serve(self, workers=2):
        server = Server(self, workers)
        self.await_redis()
        return server


class ClusterCase(Case):
    def setUp(self):
        if not shutil.which("redis-server"):
            self.skipTest("needs redis-server")
        super().setUp()
        self.programs = []
        self.redis = Redis(self, free_port(self))
        self.assertFalse(self.redis.has_ended(), self.redis.output())

    def hang_redis(self):
        self.redis.signal(signal.SIGSTOP)
        self.addCleanup(self.resume_redis)

    def resume_redis(self):
        self.redis.signal(signal.SIGCONT)
