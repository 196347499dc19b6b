"""Runs each application of docs/how-to/stores.md on four workers, with and without ratemap."""

import json
import re
import signal
import subprocess
import time
from collections import Counter
from functools import partial

import node_server
import python_server
import ruby_server
from harness import RATEMAP, TIMEOUT, USER, WORKERS, Site, is_alive, wait_until, without_sanitizer
from scripts import examples

FLASK, REST_FRAMEWORK, DJANGO_RATELIMIT = examples("stores", "python")
(EXPRESS,), (RACK,) = examples("stores", "js"), examples("stores", "ruby")

DJANGO = """
import django.conf, django.core.wsgi, django.http, django.urls
SECRET_KEY, ALLOWED_HOSTS, ROOT_URLCONF = "test", ["*"], "example"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes"]
django.conf.settings.configure(**{name: it for name, it in globals().items() if name.isupper()})
app = django.core.wsgi.get_wsgi_application()
"""
REST_VIEW = """
from rest_framework import decorators, response
urlpatterns = [django.urls.path("", decorators.api_view()(lambda _: response.Response("hello")))]
"""
# django-ratelimit cannot be installed, so this makes its calls: add, and else incr.
COUNTING_VIEW = """
def view(request):
    from django.core.cache import caches
    cache = caches[RATELIMIT_USE_CACHE]
    count = 1 if cache.add("rl:key", 1, 3605) else cache.incr("rl:key")
    return django.http.HttpResponse(status=429 if count > 10 else 200)
urlpatterns = [django.urls.path("", view)]
"""


class Gunicorn(python_server.Gunicorn):
    application = "example:app"

    def __init__(self, site, *, source, **options):
        super().__init__(site, **options)
        (self.folder / "example.py").write_text(source + "\nimport os\nos.write(2, b'loaded\\n')\n")

    def restart(self):
        old = self.workers()
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: not any(map(is_alive, old)) and len(self.workers()) >= WORKERS)


class PreloadedGunicorn(Gunicorn):
    """Its master stays root, so the region must be created by a worker."""

    options, loads = ["--preload"], 1


def without_lines(source):
    return re.sub(r"(?im)^.*ratemap.*\n", "", source)


@without_sanitizer
class Example:
    """A subclass sets `server_type` and `source`."""

    def command(self, server, *arguments):
        """Runs as the workers do, so that ratemap:// is their default region."""
        done = subprocess.run(
            [RATEMAP, "-c", self.url, *arguments],
            cwd=server.folder,
            capture_output=True,
            timeout=TIMEOUT,
            check=False,
            **({"user": USER, "group": USER} if USER else {}),
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def test_the_workers_admit_ten_of_sixty_and_counts_survive_a_kill_and_a_restart(self):
        if time.time() % 3600 > 3600 - 2 * TIMEOUT:  # some windows end on the hour
            time.sleep(3600 - time.time() % 3600)
        source = self.source.replace("ratemap://shop", f"ratemap://{self.region}")
        self.url = "ratemap://" if source == self.source else f"ratemap://{self.region}"
        server = self.server_type(self, source=source).start()
        self.addCleanup(self.command, server, "destroy")

        self.assertEqual(server.statuses(60), {200: 10, 429: 50}, server.log())
        for replace_workers in server.kill_workers, server.restart:
            replace_workers()
            self.assertEqual(server.statuses(8), {429: 8})
        (stats,) = json.loads(self.command(server, "stats", "--json"))["policies"].values()
        self.assertEqual((stats["allowed"] + stats["denied"], stats["live_keys"]), (76, 1))


class Compared(Example):
    """A subclass also sets `original`, which is the source without ratemap."""

    def test_the_original_admits_more(self):
        """One worker may get a whole round of requests, so there may be several rounds."""
        server, total = self.server_type(self, source=self.original).start(), Counter()
        wait_until(lambda: total.update(server.statuses(60)) or total[200] > 10, server.log)
        self.assertEqual(total.keys(), {200, 429})


def with_strategy(name):
    return FLASK.replace("app=app,", f"app=app, strategy='{name}',")


class FlaskLimiter(Compared, Site):
    server_type, source, original = Gunicorn, FLASK, without_lines(FLASK)


class FlaskLimiterMovingWindow(Example, Site):
    server_type, source = PreloadedGunicorn, with_strategy("moving-window")


class CurrentFlaskLimiter(Compared, Site):
    server_type = partial(Gunicorn, is_current=True)
    source, original = with_strategy("sliding-window-counter"), without_lines(FLASK)


class RestFramework(Compared, Site):
    server_type, source = Gunicorn, REST_FRAMEWORK + DJANGO + REST_VIEW
    original = source.replace("ratemap.django", "rest_framework.throttling")


class CurrentRestFramework(Example, Site):
    server_type, source = partial(PreloadedGunicorn, is_current=True), RestFramework.source


class DjangoCache(Compared, Site):
    server_type, source = Gunicorn, DJANGO_RATELIMIT + DJANGO + COUNTING_VIEW
    original = source.replace('= "limits"', '= "default"')


class ExpressRateLimit(Compared, Site):
    server_type, source, original = node_server.Cluster, EXPRESS, without_lines(EXPRESS)


class ExpressRateLimitUnderPm2(Example, Site):
    server_type, source = node_server.Pm2, EXPRESS


class RackAttack(Compared, Site):
    server_type, source = ruby_server.Puma, RACK
    original = "require 'active_support/all'\n" + RACK.replace(
        "Ratemap::Store", "ActiveSupport::Cache::MemoryStore"
    )


class RackAttackInPreloadedPuma(Example, Site):
    server_type, source = ruby_server.PreloadedPuma, RACK


class RackAttackInUnicorn(Example, Site):
    server_type, source = ruby_server.Unicorn, RACK


class RackAttackInPreloadedUnicorn(Example, Site):
    server_type, source = ruby_server.PreloadedUnicorn, RACK
