"""`ratemap replay` reads the logs that servers write, and decides as they did."""

import json
import socket
import subprocess
import tempfile
import time
import unittest
from contextlib import suppress
from pathlib import Path

import nginx_server
import python_server
from apache_server import STOCK_MODULES, Event
from harness import RATEMAP, TIMEOUT, USER, Site, free_port, hourly, program, wait_until

POLICIES = """
[http]
trusted_proxies = 127.0.0.1, 10.0.0.0/8
[policy p]
limit = 9/m
[route agent]
match = /agent
apply = p by header:User-Agent
[route cookie]
match = /cookie
apply = p by cookie:session
[route query]
match = POST /query
apply = p by query:user
[route rest]
match = /*
apply = p by ip+path
"""

AGENT = 'a "b" | \\x41 [é], c'
REQUESTS = [
    ("GET /agent", f"User-Agent: {AGENT}", AGENT),
    ("GET /cookie", "Cookie: a=1; session=s", "s"),
    ("POST /query?a=1&user=ann", "Content-Length: 0", "ann"),
    ("GET /a%20b", "X-Forwarded-For: 203.0.113.1, 192.0.2.7, 10.0.0.1", "192.0.2.7+/a b"),
    ("GET /user", "Authorization: Basic YSBbYl0gYzpk", "127.0.0.1+/user"),  # "a [b] c"
]


class Logs:
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="ratemap-test-")))
        self.folder.chmod(0o755)
        self.port = free_port(self)
        (self.folder / "limits.ini").write_text(POLICIES)

    def connect(self):
        with suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", self.port), TIMEOUT)
        return None

    def send(self, request, header):
        with wait_until(self.connect, "the server") as connection:
            head = f"{request} HTTP/1.1\r\nHost: shop.example\r\nConnection: close\r\n{header}"
            connection.sendall(f"{head}\r\n\r\n".encode())
            while connection.recv(4096):
                pass

    def test_each_format_gives_the_keys_and_times_of_the_requests(self):
        logs = [self.folder / f"{index}.log" for index in range(len(self.formats))]
        start = int(time.time()) - 1
        server = subprocess.Popen(
            self.command(logs), env={"TZ": "XXX-5:30"}, start_new_session=True
        )
        self.addCleanup(server.wait)
        self.addCleanup(server.terminate)
        for count, (request, header, _) in enumerate(REQUESTS, 1):
            self.send(request, header)
            wait_until(lambda count=count: logs[-1].read_bytes().count(b"\n") == count, "the log")

        for directive, log in zip(self.formats, logs, strict=True):
            with self.subTest(directive):
                command = [RATEMAP, "replay", "-c", self.folder / "limits.ini", "--decisions", log]
                done = subprocess.run(
                    [*command, "--log-format", directive], capture_output=True, check=False
                )
                self.assertEqual((done.returncode, done.stderr), (0, b""))
                decisions = [json.loads(line) for line in done.stdout.splitlines()]
                self.assertEqual([d["key"] for d in decisions], [key for *_, key in REQUESTS])
                self.assertTrue(all(start <= d["time"] <= time.time() for d in decisions))


class Nginx(Logs, unittest.TestCase):
    formats = (
        """log_format f0 '$remote_addr - $remote_user [$time_local] "$host" "$request" '
                         '$status "$http_user_agent" "$http_x_forwarded_for" '  # and then:
                         'rt=$request_time $upstream_addr $http_cookie';""",
        """log_format f1 escape=json '{"at":$msec,"from":"$remote_addr",'
            '"via":"$http_x_forwarded_for",'
            '"verb":"$request_method","to":"$scheme://$host$request_uri","ua":"$http_user_agent",'
            '"session":"$cookie_session"}';""",
        r'log_format f2 "$time_iso8601\t$http_x_forwarded_for\t$remote_addr:$remote_port\t'
        r'$request_method\t$uri$is_args$args\t$http_user_agent\t${cookie_session}";',
        """log_format f3 escape=none '$http_x_forwarded_for $remote_addr $time_local $request '
            '"$http_user_agent" $status "$http_cookie"';""",
    )

    def command(self, logs):
        temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        lines = [
            "daemon off; master_process off; pid pid; events {} http {",
            *(f"{name}_temp_path temporary;" for name in temporary),
            *self.formats,
            *(f"access_log {log} f{index};" for index, log in enumerate(logs)),
            f"server {{ listen 127.0.0.1:{self.port}; return 204; }} }}",
        ]
        (self.folder / "nginx.conf").write_text("\n".join(lines))
        return [program("nginx"), "-p", self.folder, "-c", "nginx.conf", "-e", "errors"]


class Apache(Logs, unittest.TestCase):
    formats = (
        r'LogFormat "%v:%p %{X-Forwarded-For}i %h %l %u %t \"%r\" %>s %O \"%{User-Agent}i\" %D '
        r'\"%{Cookie}i\"" f0',
        r'LogFormat "[%{%d/%b/%Y %T}t.%{msec_frac}t %{%z}t]\t%a\t%m\t%U%q\t%{X-Forwarded-For}i\t'
        '\\\n%!500{User-agent}i\\t%{session}C\\t%^FB" f1',
        r'LogFormat "{ \"t\":%{begin:usec}t, \"a\":\"%{c}a\", \"m\":\"%m\", \"p\":\"%U\", '
        r"\"q\":\"%q\", \"u\":\"%{User-Agent}i\", \"f\":\"%{X-Forwarded-For}i\", "
        r'\"c\":\"%{Cookie}i\" }" f2',
    )

    def command(self, logs):
        modules = ("mpm_prefork", "authz_core")
        lines = [
            *(f"LoadModule {name}_module {STOCK_MODULES}/mod_{name}.so" for name in modules),
            *([f"User {USER}", f"Group {USER}"] if USER else []),
            f"ServerName example.com\nListen 127.0.0.1:{self.port}\nPidFile pid\nErrorLog errors",
            f"DefaultRuntimeDir {self.folder}\nDocumentRoot {self.folder}",
            *self.formats,
            *(f"CustomLog {log} f{index}" for index, log in enumerate(logs)),
        ]
        (self.folder / "apache.conf").write_text("\n".join(lines) + "\n")
        return [program("apache2"), "-d", self.folder, "-f", "apache.conf", "-X"]


LIVE_POLICIES = f"""
[http]
trusted_proxies = 127.0.0.1
client_ip_header = X-Real-IP
loose_paths = true
cors = *
{"".join(hourly(name, 1) for name in ("shop", "bots", "office", "users", "keys"))}
{hourly("misses", 2, "ban = 1h")}ban_scope = client
{hourly("logins", 2)}{hourly("tokens", 10)}
[policy seconds]
limit = 0.05/h
burst = 0.05
[route scanners]
match = /*
apply = misses
charge_on = 404
continue = true
[route shop]
match = /*
host = *.shop.example
apply = shop by host
[route bots]
match = /*
user_agent = *bot*
apply = bots by ip/24
[route office]
match = /*
from = 203.0.113.0/24
apply = office by all
[route login]
match = POST /reply/login
apply = logins by lower(query:user)
refund_on = 302
[route users]
match = /reply/users/{{id}}
apply = users by param:id
[route keys]
match = /reply/keys
apply = keys by bearer
[route tokens]
match = /reply/tokens
apply = tokens
cost = response-header:X-Tokens
[route work]
match = /reply/work
apply = seconds
cost = response-time
"""
PREFLIGHT = "Origin: https://app.example", "Access-Control-Request-Method: GET"

# The status that the request gets, its client, its request line, and any headers.
LIVE_REQUESTS = [
    (200, "192.0.2.1", "GET /reply", "Host: a.shop.example"),
    (429, "192.0.2.2", "GET /reply", "Host: A.shop.example:80"),
    (200, "192.0.2.2", "GET /reply", "Host: b.shop.example"),
    (200, "192.0.2.1", "GET /reply", "User-Agent: GoodBot"),
    (429, "192.0.2.2", "GET /reply", "User-Agent: a bot"),
    (200, "198.51.100.1", "GET /reply", "User-Agent: a bot"),
    (200, "203.0.113.1", "GET /reply"),
    (429, "203.0.113.2", "GET /reply"),
    *[(302, "192.0.2.1", "POST /reply/login?user=ann&status=302")] * 3,
    (401, "192.0.2.1", "POST /reply/login?user=Ann&status=401"),
    (401, "192.0.2.2", "POST /reply/LOGIN.json?user=ann&status=401"),
    (429, "192.0.2.3", "POST /reply/login?user=ANN&status=302"),
    (200, "192.0.2.1", "GET /reply/users/7"),
    (429, "192.0.2.2", "GET /reply/users/7"),
    (200, "192.0.2.2", "GET /reply/users/8"),
    (200, "192.0.2.1", "GET /reply/keys", "Authorization: Bearer t"),
    (200, "192.0.2.1", "OPTIONS /reply/keys", "Authorization: Bearer t", *PREFLIGHT),
    (429, "192.0.2.2", "GET /reply/keys", "Authorization: bearer  t"),
    (200, "192.0.2.1", "GET /reply/tokens?X-Tokens=9"),
    (200, "192.0.2.1", "GET /reply/tokens?X-Tokens=30"),
    (429, "192.0.2.1", "GET /reply/tokens?X-Tokens=0"),
    (404, "192.0.2.9", "GET /reply?status=404"),
    (200, "192.0.2.9", "GET /reply"),
    (404, "192.0.2.9", "GET /reply?status=404"),
    (429, "192.0.2.9", "GET /reply"),
    (429, "192.0.2.9", "GET /reply/users/9"),
]
LOGGED_HEADERS = "Host", "User-Agent", "X-Real-IP", "Authorization", "Origin"
LOGGED_HEADERS += ("Access-Control-Request-Method",)
NGINX_FORMAT = '$remote_addr {} "$request" $status $request_time $sent_http_x_tokens' + "".join(
    f' "$http_{name.lower().replace("-", "_")}"' for name in LOGGED_HEADERS
)


class LiveDecisions:
    def setUp(self):
        super().setUp()
        self.configure(LIVE_POLICIES)
        self.log = self.make_folder("logs") / "access.log"
        self.server = self.make_server().start()
        self.statuses = []

    def send(self, client, request, *headers):
        method, target = request.split()
        return self.server.send(target, method, [f"X-Real-IP: {client}", *headers])

    def finish(self, connection, status):
        """A server logs after it has responded, so the next request waits for that."""
        self.assertEqual(self.server.receive(connection).status, status, len(self.statuses))
        self.statuses.append(status)
        wait_until(lambda: self.log.read_text().count("\n") == len(self.statuses), self.server.log)

    def assert_replay_agrees(self, statuses):
        replay = "replay", self.log, "--log-format", self.log_format
        lines = self.ratemap(*replay, "--decisions").splitlines()
        self.assertEqual(
            [json.loads(line)["allowed"] for line in lines], [status != 429 for status in statuses]
        )
        live, replayed = self.stats(), json.loads(self.ratemap(*replay, "--json"))
        for name, route in live["routes"].items():
            for counter in "allowed", "denied":
                self.assertEqual(replayed["routes"][name][counter], route[counter], (name, counter))

    def test_a_replay_of_the_log_gives_the_live_decisions_and_route_counters(self):
        for status, *request in LIVE_REQUESTS:
            self.finish(self.send(*request), status)
        self.finish(self.send("192.0.2.1", "GET /reply/work?pause=0.1"), 200)
        wait_until(lambda: self.remaining("seconds", "192.0.2.1") == 0)
        self.finish(self.send("192.0.2.1", "GET /reply/work"), 429)
        self.assert_replay_agrees(self.statuses)


class OverlappingRequests(LiveDecisions):
    """These need a log with fractions of a second."""

    def test_a_request_in_flight_is_replayed_from_its_start_to_its_end(self):
        held = []
        for request in ["POST /reply/login?user=a&status=302"] * 2 + ["GET /reply?status=404"] * 2:
            held.append(self.send("192.0.2.1", f"{request}&wait=1"))
            self.assertTrue(self.backend.arrivals.acquire(timeout=TIMEOUT))
        time.sleep(0.01)  # nginx logs milliseconds
        self.finish(self.send("192.0.2.1", "POST /reply/login?user=a"), 429)
        self.finish(self.send("192.0.2.1", "GET /reply"), 200)
        time.sleep(0.01)

        self.backend.gate.set()
        self.statuses += [self.server.receive(connection).status for connection in held[1:]]
        self.finish(held[0], 302)
        self.finish(self.send("192.0.2.2", "POST /reply/login?user=a"), 200)
        self.finish(self.send("192.0.2.1", "GET /reply"), 429)
        self.assert_replay_agrees([302, 302, 404, 404, 429, 200, 200, 429])


class LiveNginx(OverlappingRequests, Site):
    log_format = NGINX_FORMAT.format("$msec")

    def make_server(self):
        http = f"log_format replay '{self.log_format}'; access_log {self.log} replay;"
        return nginx_server.Nginx(self, http=http)


class LiveApache(OverlappingRequests, Site):
    log_format = '%a %{usec}t "%r" %>s %D %{X-Tokens}o' + "".join(
        f' "%{{{name}}}i"' for name in LOGGED_HEADERS
    )

    def make_server(self):
        return Event(self, directives=f"Ratemap routes\nCustomLog {self.log} '{self.log_format}'")


class LiveGunicorn(LiveDecisions, Site):
    """gunicorn logs the end of a request as nginx does, so nginx's variables describe its lines."""

    log_format = NGINX_FORMAT.format("[$time_local]")

    def make_server(self):
        fields = '%(h)s %(t)s "%(r)s" %(s)s %(L)s %({x-tokens}o)s'
        fields += "".join(f' "%({{{name.lower()}}}i)s"' for name in LOGGED_HEADERS)
        self.log.touch()
        self.log.chmod(0o666)
        server = python_server.Gunicorn(self)
        server.options = ["--access-logfile", self.log, "--access-logformat", fields]
        return server
