"""Runs real servers on loopback ports. The servers of one test share a policy file and a region.

RATEMAP_BUILD is Meson's build folder. If that build uses AddressSanitizer, set RATEMAP_PRELOAD to
the path of libasan.so. The servers then preload it, and any sanitizer report fails the test.
"""

import http.client
import json
import os
import pwd
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

sys.path.append(str(Path(__file__).resolve().parents[2] / "support"))
from processes import TIMEOUT, children_of, free_port, is_alive, wait_until

BUILD = Path(os.environ["RATEMAP_BUILD"]).resolve()
RATEMAP = BUILD / "tools/cli/ratemap"
SOURCE = Path(__file__).resolve().parents[3]
EXAMPLES = SOURCE / "docs/examples"

PRELOAD = os.environ.get("RATEMAP_PRELOAD") or None

WORKERS = 4

# Workers must be able to read the files that tests write for them.
os.umask(0o022)

# The user that workers run as. It is None if the tests do not run as root.
USER = "www-data" if os.geteuid() == 0 else None


# For a slow suite that runs no C code beyond what other suites run under the sanitizer.
without_sanitizer = unittest.skipIf(PRELOAD, "it runs without the sanitizer only")


def program(name):
    found = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")
    if not found:
        raise AssertionError(f"{name} is not on PATH; tools/dev servers fetches it")
    return found


def exported_symbols(path):
    """AddressSanitizer adds a marker for each exported variable, which is left out."""
    command = ["nm", "--dynamic", "--defined-only", "--format=just-symbols", path]
    names = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    return [name for name in names if not (PRELOAD and name.startswith("__odr_asan."))]


def hourly(name, limit=10, extra=""):
    """Returns a policy whose quota does not refill during a test."""
    return (
        f"[policy {name}]\nalgorithm = fixed-window\nalign = first-request\n"
        f"limit = {limit}/h\nkeys = 100\n{extra}\n"
    )


class Backend(ThreadingHTTPServer):
    """An application that answers "ok". A path under /held waits until `gate` is set, and /own
    sends the pairs in its query as response headers.

    A path under /reply answers with the request's body, or "ok" if that is empty. Its query may
    have `status`, `wait` to wait as /held does before the headers, and `pause`, the seconds to
    sleep after the body's first byte has been sent. Any other pair is a response header.
    """

    daemon_threads = True
    request_queue_size = 256

    class Handler(BaseHTTPRequestHandler):
        def read_body(self):
            if "chunked" not in self.headers.get("Transfer-Encoding", ""):
                return self.rfile.read(int(self.headers.get("Content-Length") or 0))
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + len("\r\n"))[:size]
            self.rfile.readline()
            return body

        def answer(self):
            received = self.read_body()
            path, _, query = self.path.partition("?")
            is_reply = path.startswith("/reply")
            pairs = parse_qsl(query) if is_reply or path == "/own" else []
            options = dict(pairs)
            body = (is_reply and received) or b"ok"
            if path.startswith("/held") or "wait" in options:
                self.server.arrivals.release()
                self.server.gate.wait(TIMEOUT)
            with suppress(OSError):
                self.send_response(int(options.get("status", 200)))
                for name, value in pairs:
                    if name not in ("status", "wait", "pause"):
                        self.send_header(name, value)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                if self.command != "HEAD":
                    self.wfile.write(body[:1])
                    time.sleep(float(options.get("pause", 0)))
                    self.wfile.write(body[1:])

        do_GET = do_HEAD = do_POST = do_OPTIONS = answer

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.port = self.server_address[1]
        self.arrivals = threading.Semaphore(0)
        self.gate = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.gate.set()
        self.shutdown()
        self.server_close()


@dataclass
class Answer:
    status: int
    headers: Message
    body: bytes


class Server:
    """The base class of a server under test.

    A subclass applies the site's routes, and has WORKERS workers that run as USER. Its application
    answers 200 to any method and path, and passes paths under /held to site.backend. It answers
    /own and /reply as Backend does. It keeps its files in `folder`, and logs to stderr or to
    `log_file`.
    """

    preloads_sanitizer = True

    def __init__(self, site, on_error="allow"):
        self.site = site
        self.on_error = on_error
        self.port = site.free_port()
        self.folder = site.make_folder(type(self).__name__.lower())
        self.log_file = self.folder / "log"
        self.process = None
        site.addCleanup(self.stop)

    def command(self):
        """Writes the server's files, and returns the command that runs it in the foreground."""
        raise NotImplementedError

    def process_options(self):
        """Returns extra arguments for Popen, such as `env` or `user`."""
        return {}

    def workers(self):
        return children_of(self.process.pid)

    @staticmethod
    def user_of(pid):
        fields = Path(f"/proc/{pid}/status").read_text().partition("Uid:")[2].split()
        return pwd.getpwuid(int(fields[1])).pw_name

    def is_ready(self):
        with socket.socket() as probe:
            is_listening = probe.connect_ex(("127.0.0.1", self.port)) == 0
        return is_listening and len(self.workers()) >= WORKERS

    def start(self):
        command, options = self.command(), self.process_options()
        if self.preloads_sanitizer:
            options = options | {"env": self.site.environment(options.get("env"))}
        with self.log_file.open("ab") as log:
            self.log_file.chmod(0o666)
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                start_new_session=True,
                **options,
            )
        wait_until(lambda: self.process.poll() is not None or self.is_ready(), self.log)
        if self.process.poll() is not None:
            raise AssertionError(f"{command[0]} exited during startup:\n{self.log()}")
        return self

    def stop(self):
        process, self.process = self.process, None
        if not process:
            return
        self.site.backend.gate.set()
        process.terminate()
        try:
            process.wait(TIMEOUT)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def log(self):
        return self.log_file.read_text(errors="replace")

    def kill_workers(self):
        """Kills all workers, and waits until they have been replaced."""
        killed = set(self.workers())
        for pid in killed:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        wait_until(
            lambda: not any(map(is_alive, killed)) and len(self.workers()) >= WORKERS, self.log
        )

    def connect(self, source="127.0.0.1"):
        return socket.create_connection(("127.0.0.1", self.port), TIMEOUT, (source, 0))

    def send(self, target="/", method="GET", headers=(), source="127.0.0.1", body=b""):
        """Returns the open socket. `headers` is a list of lines, sent as they are. A `body` that is
        a list is sent in those chunks."""
        lines = [f"{method} {target} HTTP/1.1", "Connection: close", *headers]
        lines += [] if any(line.startswith("Host:") for line in lines) else ["Host: example.com"]
        if isinstance(body, list):
            lines += ["Transfer-Encoding: chunked"]
            body = b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in [*body, b""])
        elif body or method == "POST":
            lines += [f"Content-Length: {len(body)}"]
        connection = self.connect(source)
        connection.sendall("\r\n".join([*lines, "", ""]).encode())
        if body:
            with suppress(ConnectionError):  # a server may refuse a body without reading it
                connection.sendall(body)
        return connection

    @staticmethod
    def receive(connection, method="GET"):
        with connection, closing(http.client.HTTPResponse(connection, method=method)) as response:
            response.begin()
            return Answer(response.status, response.headers, response.read())

    def ask(self, target="/", method="GET", headers=(), source="127.0.0.1", body=b""):
        return self.receive(self.send(target, method, headers, source, body), method)

    def statuses(self, count, target="/", **more):
        """Sends `count` requests in parallel, and counts each response status."""
        return tally([lambda: self.ask(target, **more)] * count)


def tally(requests):
    """Calls the functions in parallel, and counts each response status."""
    barrier = threading.Barrier(len(requests))

    def status_of(request):
        barrier.wait(TIMEOUT)
        return request().status

    with ThreadPoolExecutor(len(requests)) as pool:
        return Counter(pool.map(status_of, requests))


class Site(unittest.TestCase):
    """A test with its own policy file, region and backend."""

    def setUp(self):
        scratch = tempfile.TemporaryDirectory(prefix="ratemap-test-")
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.folder.chmod(0o755)
        if PRELOAD:
            self.reports = self.make_folder("sanitizer")
            self.addCleanup(self.assert_no_sanitizer_report)  # runs after the servers have stopped
        self.region = self.make_folder("state") / "region"
        self.config = self.folder / "limits.ini"
        self.backend = Backend()
        self.addCleanup(self.backend.close)

    def environment(self, base=None):
        """Returns the environment for a process that loads an adapter. `base` defaults to ours."""
        base = dict(os.environ if base is None else base)
        if not PRELOAD:
            return base
        # Servers do not free their memory at exit, so the leak check is off.
        log_path = f"log_path={self.reports}/report"
        return base | {
            "LD_PRELOAD": PRELOAD,
            "ASAN_OPTIONS": f"{log_path}:detect_leaks=0",
            "UBSAN_OPTIONS": f"{log_path}:print_stacktrace=1:halt_on_error=1",
        }

    def assert_no_sanitizer_report(self):
        reports = [path.read_text(errors="replace") for path in self.reports.iterdir()]

        # gcc's UBSan ignores log_path when ASan is loaded too, and writes to the server's log.
        for log in self.folder.glob("*/log"):
            text = log.read_text(errors="replace")
            if re.search(r":\d+: runtime error: ", text):
                reports.append(text)
        if reports:
            self.fail("a sanitizer reported an error:\n" + "\n".join(reports))

    def make_folder(self, name):
        """Creates a folder that USER can write to."""
        folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self.folder))
        folder.chmod(0o755)
        if USER:
            shutil.chown(folder, USER, USER)
        return folder

    def free_port(self):
        return free_port(self)

    def configure(self, text, owner=USER):
        temporary = self.config.with_suffix(".new")
        access = f"owner = {owner}\n" if owner else ""
        temporary.write_text(f"[ratemap]\nregion = {self.region}\n{access}{text}\n")
        temporary.chmod(0o644)
        temporary.replace(self.config)

    def ratemap(self, *arguments, statuses=(0,)):
        command = [RATEMAP, "-c", self.config, *arguments]
        done = subprocess.run(
            command, capture_output=True, timeout=TIMEOUT, check=False, env=self.environment()
        )
        self.assertIn(done.returncode, statuses, done.stderr)
        return done.stdout.decode()

    def stats(self):
        return json.loads(self.ratemap("stats", "--json"))

    def remaining(self, policy, key):
        answer = self.ratemap("peek", "--json", "--", policy, key, statuses=(0, 1))
        return json.loads(answer)["remaining"]

    def start_redis(self):
        """Returns the process, and a [redis] section with a timeout that tolerates stalls."""
        port, folder = self.free_port(), self.make_folder("redis")
        log = folder / "log"
        log.touch()
        options = ["--bind", "127.0.0.1", "--port", str(port), "--dir", folder, "--save", ""]
        process = subprocess.Popen([program("redis-server"), *options, "--logfile", log])
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        wait_until(lambda: "Ready to accept" in log.read_text(), log.read_text)
        return process, f"[redis]\nurl = redis://127.0.0.1:{port}\ntimeout = 10s\n"
