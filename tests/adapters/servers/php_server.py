"""Runs the PHP CLI, and PHP-FPM behind nginx as the examples in the manual configure it."""

import json
import signal
import subprocess
from pathlib import Path

from harness import BUILD, EXAMPLES, PRELOAD, TIMEOUT, USER, WORKERS, Server, program, wait_until

EXTENSION = BUILD / "adapters/php/ratemap.so"
PHP = ["php8.2", "-n", "-d", f"extension={EXTENSION}"]

# It answers as harness.Backend does.
APPLICATION = """
$path = explode('?', $_SERVER['REQUEST_URI'])[0];
$is_reply = str_starts_with($path, '/reply');
$options = $is_reply || $path === '/own' ? $_GET : [];
$body = ($is_reply ? file_get_contents('php://input') : '') ?: 'ok';
if (str_starts_with($path, '/held') || isset($options['wait'])) {
    file_get_contents('http://127.0.0.1:' . getenv('BACKEND_PORT') . '/held');
}
foreach (array_diff_key($options, ['status' => 0, 'wait' => 0, 'pause' => 0]) as $name => $value) {
    header("$name: $value");
}
http_response_code((int) ($options['status'] ?? 200));
if (isset($options['pause'])) {
    header('X-Accel-Buffering: no');
    echo $body[0];
    flush();
    usleep((int) ($options['pause'] * 1e6));
    $body = substr($body, 1);
}
echo $body;
"""

# The lines of nginx's own fastcgi_params that matter here.
FASTCGI_PARAMS = """
fastcgi_param QUERY_STRING $query_string;
fastcgi_param REQUEST_METHOD $request_method;
fastcgi_param CONTENT_TYPE $content_type;
fastcgi_param CONTENT_LENGTH $content_length;
fastcgi_param REQUEST_URI $request_uri;
fastcgi_param REMOTE_ADDR $remote_addr;
"""

# Lets a script report what a call returns or throws.
PRELUDE = """
declare(strict_types=1);
function attempt(callable $call): mixed {
    try {
        return $call();
    } catch (Throwable $thrown) {
        return $thrown::class . ': ' . $thrown->getMessage();
    }
}
function report(mixed ...$values): void {
    echo json_encode($values, JSON_THROW_ON_ERROR | JSON_INVALID_UTF8_SUBSTITUTE);
}
"""


def php_environment(site):
    """Returns the environment for a PHP process. With a sanitizer, it preloads the dlopen shim."""
    environment = site.environment() | {"BACKEND_PORT": str(site.backend.port)}
    if not PRELOAD:
        return environment
    shim = site.folder / "php_dlopen_shim.so"
    if not shim.exists():
        source = Path(__file__).with_name("php_dlopen_shim.c")
        subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", shim, source], check=True)
    return environment | {
        "LD_PRELOAD": f"{shim} {PRELOAD}",
        "ASAN_OPTIONS": environment["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
        "USE_ZEND_ALLOC": "0",
    }


def run_php(site, code, *settings):
    settings = [f"ratemap.config={site.config}", "log_errors=1", "display_errors=0", *settings]
    command = [*PHP, *(f"-d{setting}" for setting in settings), "-r", PRELUDE + code]
    return subprocess.run(
        command,
        cwd=site.folder,
        env=php_environment(site),
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        check=False,
    )


def php_results(site, code, *settings):
    """Returns the values that the code passes to report(), and checks that it logs nothing."""
    done = run_php(site, "$limiter = new Ratemap\\Limiter();" + code, *settings)
    site.assertEqual((done.returncode, done.stderr), (0, ""), done.stdout)
    return json.loads(done.stdout)


def cases_of(suite, *words):
    """Returns a suite with only the tests whose names contain one of the words."""
    tests = [name for name in dir(suite) if name.startswith("test_")]
    assert all(any(word in name for name in tests) for word in words)
    others = [name for name in tests if not any(word in name for word in words)]
    return type(suite.__name__, (suite,), dict.fromkeys(others))


class PhpProcess(Server):
    """A server that loads the extension."""

    preloads_sanitizer = False  # php_environment() does that

    def process_options(self):
        return {"env": php_environment(self.site)}


class CliServer(PhpProcess):
    """A long-running command-line server, with the manual's handler."""

    def command(self):
        script = Path(__file__).with_name("php_cli_server.php")
        arguments = [EXAMPLES / "php-handler.php", str(self.port), str(WORKERS)]
        return [*PHP, f"-dratemap.config={self.site.config}", script, *arguments]


class FrontNginx(Server):
    preloads_sanitizer = False

    def __init__(self, fpm):
        super().__init__(fpm.site)
        self.fpm = fpm
        self.port = fpm.port

    def command(self):
        temporary = ["client_body", "fastcgi", "proxy", "scgi", "uwsgi"]
        (self.folder / "fastcgi_params").write_text(self.fpm.fastcgi_params)
        (self.folder / "nginx.conf").write_text(
            f"""
            {f"user {USER};" if USER else ""}
            daemon off;
            pid pid;
            events {{}}
            http {{
                access_log off;
                {" ".join(f"{kind}_temp_path {kind};" for kind in temporary)}
                server {{
                    listen 127.0.0.1:{self.port};
                    {self.fpm.example("php-nginx.conf")}
                }}
            }}
            """
        )
        return [program("nginx"), "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]

    def is_ready(self):
        return bool(self.workers())


class PhpServer(PhpProcess):
    """With a `script`, guard() is prepended only if `is_guarded`."""

    def __init__(
        self, site, on_error="allow", script=None, pool="", workers=WORKERS, is_guarded=False
    ):
        super().__init__(site, on_error)
        self.script = script
        self.is_guarded = is_guarded or script is None
        self.pool = pool
        self.worker_count = workers
        self.fastcgi_params = FASTCGI_PARAMS
        self.socket = self.folder / "shop.sock"
        self.front = FrontNginx(self)

    def example(self, name):
        return self.localize((EXAMPLES / name).read_text())

    def localize(self, text):
        text = text.replace("/etc/ratemap/limits.ini", str(self.site.config))
        return text.replace("/srv/shop", str(self.folder)).replace("/run/php", str(self.folder))

    def command(self):
        guard = self.example("php-guard.php") if self.is_guarded else ""
        owners = ["user", "group", "listen.owner"] if USER else []
        lines = [
            "[global]",
            f"error_log = {self.log_file}",
            "[shop]",
            *(f"{setting} = {USER}" for setting in owners),
            f"listen = {self.socket}",
            "pm = static",
            f"pm.max_children = {self.worker_count}",
            f"env[BACKEND_PORT] = {self.site.backend.port}",
            f"php_admin_value[error_log] = {self.log_file}",
            "php_admin_flag[log_errors] = on",
            "php_flag[display_errors] = off",
            f"php_admin_value[ratemap.on_error] = {self.on_error}",
            self.example("php-pool.conf"),
            self.pool,
        ]
        for name, text in [
            ("fpm.conf", "\n".join(lines)),
            ("php-guard.php", guard),
            ("index.php", f"<?php {PRELUDE} {self.script or APPLICATION}"),
        ]:
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o644)
        return [program("php-fpm8.2"), *PHP[1:], "-F", "-y", self.folder / "fpm.conf"]

    def is_ready(self):
        return len(self.workers()) >= self.worker_count

    def start(self):
        super().start()
        self.front.start()
        return self

    def stop(self):
        self.front.stop()
        super().stop()

    def reload(self):
        old = set(self.workers())
        self.process.send_signal(signal.SIGUSR2)
        wait_until(lambda: len(set(self.workers()) - old) >= self.worker_count, self.log)

    def results(self, target="/", **more):
        answer = self.ask(target, **more)
        self.site.assertEqual(answer.status, 200, self.log())
        return json.loads(answer.body)
