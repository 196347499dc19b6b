"""Envoy's rate limit service, called by grpcio and by grpcurl."""

import json
import os
import shlex
import signal
import time
from functools import partial
from urllib.request import urlopen

import grpc
from grpc_server import OK, OVER_LIMIT, SERVICE, Envoy, descriptor, request
from harness import EXAMPLES, SOURCE, TIMEOUT, Site, hourly, tally, wait_until
from scripts import examples, output_of

SECOND, MINUTE, HOUR, DAY, MONTH, YEAR, WEEK = range(1, 8)
GRPCURL = SOURCE / "build/gateways/bin"
KIM = descriptor(user="kim")


def section(name, match, apply):
    return f"[descriptor {name}]\ndomain = edge\nmatch = {match}\napply = {apply}\n"


BY_USER = hourly("ten") + section("user", "user", "ten")


class EnvoySite(Site):
    def serve(self, text, **options):
        self.configure(text, owner=None)
        return Envoy(self, **options).start()

    def assert_fails(self, code, call, *arguments, **more):
        with self.assertRaises(grpc.RpcError) as raised:
            call(*arguments, **more)
        self.assertEqual(raised.exception.code(), code)


class Decisions(EnvoySite):
    def test_the_quick_start_reaches_over_limit_with_grpcurl(self):
        (policies,), (start, call) = examples("envoy", "ini"), examples("envoy", "sh")
        self.configure(policies[policies.index("[policy") :], owner=None)
        server = Envoy(self)
        words = shlex.split(
            start.replace("limits.ini", str(self.config)).replace("8081", str(server.port))
        )
        server.command = partial(list, [server.command()[0], *words[1:], "--listen", "127.0.0.1:0"])
        server.start()

        env = os.environ | {"PATH": f"{GRPCURL}:{os.environ['PATH']}"}
        call = call.replace("8081", str(server.port))
        answers = [
            json.loads(output_of(self, "sh", "-c", call, env=env, cwd=EXAMPLES)) for _ in range(3)
        ]
        self.assertEqual([each["overallCode"] for each in answers], ["OK", "OK", "OVER_LIMIT"])
        limit = {"requestsPerUnit": 2, "unit": "HOUR", "name": "login"}
        self.assertEqual(answers[0]["statuses"][0]["currentLimit"], limit)
        self.assertEqual(answers[0]["statuses"][0]["limitRemaining"], 1)
        self.assertEqual(self.remaining("login", "192.0.2.7"), 0)

    def test_the_limit_is_exact_in_parallel_and_when_the_workers_are_killed(self):
        server = self.serve(BY_USER)
        self.assertEqual(tally([partial(server.ask_for, KIM)] * 4), {200: 4})
        server.kill_workers()
        wait_until(
            lambda: server.method().future(request(descriptor(other="x"))).exception() is None
        )
        self.assertEqual(tally([partial(server.ask_for, KIM)] * 50), {200: 6, 429: 44})

    def test_each_descriptor_has_a_status_and_they_are_charged_all_or_nothing(self):
        server = self.serve(
            BY_USER + hourly("two", 2) + section("login", "page=login, user", "ten by all, two")
        )
        descriptors = (
            KIM,
            descriptor(page="other", user="kim"),
            descriptor(page="login", user="kim"),
        )
        for code, remaining in (OK, [9, 0, 1]), (OK, [8, 0, 0]), (OVER_LIMIT, [8, 0, 0]):
            response = server.call(*descriptors)
            self.assertEqual(response.overall_code, code)
            self.assertEqual([each.code for each in response.statuses], [OK, OK, code])
            self.assertEqual([each.limit_remaining for each in response.statuses], remaining)
            self.assertEqual(
                [each.current_limit.name for each in response.statuses], ["ten", "", "two"]
            )
        self.assertAlmostEqual(
            response.statuses[2].duration_until_reset.seconds, 3600, delta=TIMEOUT
        )
        self.assertEqual((self.remaining("ten", "kim"), self.remaining("ten", "all")), (8, 8))

        stats = self.stats()
        counts = {
            name: (each["allowed"], each["denied"]) for name, each in stats["descriptors"].items()
        }
        self.assertEqual(counts, {"user": (2, 0), "login": (2, 1)})
        self.assertEqual(stats["http"]["unmatched_descriptors"], 3)
        self.assertEqual(server.log().count('the domain "edge" with the entries "page", "user"'), 1)
        with urlopen(f"http://127.0.0.1:{server.http_port}/metrics") as metrics:
            self.assertIn(
                b'ratemap_descriptor_denied_total{descriptor="login"} 1\n', metrics.read()
            )

    def test_hits_addend_is_the_cost_and_a_descriptors_own_replaces_it(self):
        server = self.serve(BY_USER)

        def own(hits, **more):
            return descriptor({"hits_addend": {"value": hits}} | more, user="kim")

        for given, more, code, remaining in [
            (KIM, {"hits_addend": 4}, OK, 6),
            (own(2), {"hits_addend": 4}, OK, 4),
            (own(0), {}, OK, 4),
            (own(3, is_negative_hits=True), {}, OK, 4),
            (own(2**64 - 1), {}, OVER_LIMIT, 4),
            (own(4, limit={"requests_per_unit": 99}), {}, OK, 0),
            (own(0), {}, OVER_LIMIT, 0),
        ]:
            self.assertEqual(server.call(given, **more).overall_code, code)
            self.assertEqual(self.remaining("ten", "kim"), remaining)
        self.assertRegex(server.log(), r"(?s)nothing is refunded.*its own limit, which is ignored")

    def test_the_current_limit_is_a_whole_number_in_whole_units(self):
        rows = {
            "limit = 120/m\nburst = 20": (120, MINUTE, 0),
            "limit = 7/s": (7, SECOND, 0),
            "limit = 10/15m": (10, MINUTE, 15),
            "limit = 0.5/s": (30, MINUTE, 0),
            "limit = 1/100ms": (10, SECOND, 0),
            "limit = 5/d\nalgorithm = sliding-log": (5, DAY, 0),
            "limit = 5/week": (5, WEEK, 0),
            "limit = 5/month": (5, MONTH, 0),
            "limit = 5/year": (5, YEAR, 0),
            "limit = 4\nalgorithm = concurrency": (4, 0, 0),
        }
        server = self.serve(
            "".join(
                f"[policy p{number}]\n{settings}\nkeys = 10\n"
                + section(f"s{number}", f"p{number}", f"p{number}")
                for number, settings in enumerate(rows)
            )
        )

        def limit_of(name, key="k"):
            limit = server.call(descriptor(**{name: key})).statuses[0].current_limit
            return limit.requests_per_unit, limit.unit, limit.unit_multiplier.value

        self.assertEqual([limit_of(f"p{number}") for number in range(len(rows))], [*rows.values()])
        self.ratemap("override", "p1", "large", "--limit", "900/h")
        self.ratemap("override", "p7", "large", "--limit", "50/month")
        self.ratemap("override", "p1", "free", "--unlimited")
        found = limit_of("p1", "large"), limit_of("p7", "large"), limit_of("p1", "free")
        self.assertEqual(found, ((900, HOUR, 0), (50, MONTH, 0), (0, 0, 0)))

    def test_a_denial_has_the_headers_and_the_body_and_a_dry_run_is_marked(self):
        server = self.serve(
            "[http]\nbody = json\n"
            + hourly("one", 1)
            + hourly("trial", 0, "dry_run = true")
            + section("user", "user", "one")
            + section("trial", "trial", "trial")
        )
        self.assertEqual(server.ask_for(KIM).headers["X-RateLimit-Remaining"], "0")
        denial = server.ask_for(KIM)
        self.assertEqual(denial.headers["Content-Type"], "application/problem+json")
        self.assertEqual(json.loads(denial.body)["retry_after"], int(denial.headers["Retry-After"]))
        (status,) = server.call(descriptor(trial="x")).statuses
        self.assertEqual((status.code, status.shadow_over_limit), (OK, True))

    def test_a_banned_address_and_a_key_that_is_too_long_are_over_the_limit(self):
        server = self.serve(BY_USER)
        self.ratemap("ban", "192.0.2.0/24", "--for", "1h")
        response = server.call(KIM, descriptor(remote_address="192.0.2.7"))
        self.assertEqual([each.code for each in response.statuses], [OK, OVER_LIMIT])
        self.assertGreater(response.statuses[1].duration_until_reset.seconds, 3000)
        self.assertEqual(server.ask_for(descriptor(user="k" * 60000)).status, 429)
        self.assertEqual((self.remaining("ten", "kim"), self.stats()["http"]["invalid"]), (10, 1))

    def test_a_nul_does_not_end_a_value(self):
        server = self.serve(BY_USER)
        server.call(descriptor(user="kim\0a"))
        self.assertEqual(server.call(descriptor(user="kim\0b")).statuses[0].limit_remaining, 9)


class Lifecycle(EnvoySite):
    def health(self, server, service=""):
        message = bytes([10, len(service)]) + service.encode()
        return server.method("/grpc.health.v1.Health/Check")(message, TIMEOUT)

    def test_the_health_check_and_the_calls_follow_a_destroyed_and_a_new_region(self):
        server = self.serve(BY_USER)
        self.assertEqual([self.health(server, name) for name in ("", SERVICE)], [b"\x08\x01"] * 2)
        self.assert_fails(grpc.StatusCode.NOT_FOUND, self.health, server, "other")
        self.ratemap("destroy")
        self.assert_fails(grpc.StatusCode.UNAVAILABLE, server.call, KIM)
        self.assertEqual(self.health(server), b"\x08\x02")
        self.ratemap("apply")
        wait_until(lambda: self.health(server) == b"\x08\x01")
        self.assertEqual(server.call(KIM).overall_code, OK)

    def test_sighup_applies_new_sections_and_a_server_without_any_warns(self):
        server = self.serve(hourly("ten"))
        self.assertIn("--envoy limits nothing", server.log())
        self.configure(BY_USER, owner=None)
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: server.call(KIM).statuses[0].limit_remaining == 9)
        wait_until(lambda: "added descriptor user: domain edge; match user" in server.log())

    def test_a_delay_holds_up_no_other_call_and_a_stop_fails_it(self):
        paced = "[policy paced]\nalgorithm = leaky-bucket\nlimit = 1/{}\nqueue = 5\n"
        sections = section("paced", "paced", "paced") + BY_USER
        server = self.serve(paced.format("300ms") + sections, workers=1)
        start = time.monotonic()
        self.assertEqual(tally([partial(server.ask_for, descriptor(paced="a"))] * 2), {200: 2})
        self.assertGreater(time.monotonic() - start, 0.29)

        self.configure(paced.format("h") + sections, owner=None)
        self.ratemap("apply")
        server.call(descriptor(paced="b"))
        waiting = server.method().future(request(descriptor(paced="b")))
        wait_until(lambda: self.stats()["descriptors"]["paced"]["allowed"] == 4)
        self.assertEqual(server.call(KIM).overall_code, OK)
        server.process.terminate()
        self.assertEqual(waiting.exception(TIMEOUT).details(), "the server is stopping")
        self.assertEqual(server.process.wait(TIMEOUT), 0)

    def test_a_call_waits_for_redis_and_is_not_charged_if_it_is_cancelled(self):
        redis, settings = self.start_redis()
        far = "[policy far]\nalgorithm = sliding-log\nlimit = 10/h\nscope = cluster\nlease = off\n"
        server = self.serve(settings + far + section("far", "far", "far") + BY_USER, workers=1)
        both = descriptor(far="a"), KIM
        self.assertEqual([each.limit_remaining for each in server.call(*both).statuses], [9, 9])
        redis.send_signal(signal.SIGSTOP)
        cancelled = server.method().future(request(*both))
        self.assertEqual(server.call(descriptor(user="ann")).overall_code, OK)
        cancelled.cancel()
        server.call(descriptor(user="ann"))
        redis.send_signal(signal.SIGCONT)
        wait_until(lambda: (self.remaining("far", "a"), self.remaining("ten", "kim")) == (9, 9))
        self.assertEqual(self.stats()["descriptors"]["far"]["allowed"], 1)

    def test_it_listens_on_a_unix_socket(self):
        path = self.folder / "grpc.sock"
        self.configure(BY_USER, owner=None)
        server = Envoy(self)
        command = [
            str(word).replace(f"127.0.0.1:{server.port}", f"unix:{path}")
            for word in server.command()
        ]
        server.command = command.copy
        server.channel = self.enterContext(grpc.insecure_channel(f"unix:{path}"))
        self.assertEqual(server.start().call(KIM).overall_code, OK)
        server.stop()
        self.assertFalse(path.exists())
