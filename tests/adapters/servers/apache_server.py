"""Runs Debian's Apache with mod_ratemap, under either MPM."""

import json
import signal
import subprocess
from pathlib import Path

from harness import BUILD, TIMEOUT, USER, WORKERS, Server, program, wait_until

MODULE = BUILD / "adapters/apache/mod_ratemap.so"
VARIABLES = ["status", "route", "policy", "key", "reason"]
VARIABLES += ["limit", "remaining", "retry_after", "delay"]


def apxs(name):
    command = [program("apxs"), "-q", name]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


STOCK_MODULES = Path(apxs("LIBEXECDIR"))


class Apache(Server):
    """`directives` and `modules` are added to the base configuration."""

    mpm = None
    mpm_directives = None

    def __init__(self, site, on_error="allow", directives="Ratemap routes", modules=()):
        super().__init__(site, on_error)
        self.directives = directives
        self.modules = [self.mpm, "authz_core", "dir", "proxy", "proxy_http", *modules]
        self.policy_file_directive = f"RatemapConfig {site.config}"
        self.conf = self.folder / "apache.conf"
        self.access_file = self.folder / "access"
        self.documents = self.folder / "documents"
        self.publish("ok.txt")

    def publish(self, name, text="ok", mode=0o644):
        path = self.documents / name
        for folder in reversed(Path(name).parents):
            (self.documents / folder).mkdir(exist_ok=True)
            (self.documents / folder).chmod(0o755)
        path.write_text(text)
        path.chmod(mode)
        return path

    def command(self):
        loads = [f"LoadModule {name}_module {STOCK_MODULES}/mod_{name}.so" for name in self.modules]
        fields = {"code": "%>s", **{name: f"%{{RATEMAP_{name.upper()}}}e" for name in VARIABLES}}
        lines = [
            *loads,
            f"LoadModule ratemap_module {MODULE}",
            *([f"User {USER}", f"Group {USER}"] if USER else []),
            self.mpm_directives,
            "ServerName example.com",
            f"Listen 127.0.0.1:{self.port}",
            f"DefaultRuntimeDir {self.folder}",
            f"PidFile {self.folder}/pid",
            f"ErrorLog {self.log_file}",
            f"CustomLog {self.access_file} '{json.dumps(fields)}'",
            f"DocumentRoot {self.documents}",
            "AllowEncodedSlashes NoDecode",
            "FallbackResource /ok.txt",
            f"ProxyPass /held http://127.0.0.1:{self.site.backend.port}/held",
            f"ProxyPass /reply http://127.0.0.1:{self.site.backend.port}/reply",
            f"ProxyPassMatch ^(/own)$ http://127.0.0.1:{self.site.backend.port}$1",
            self.policy_file_directive,
            f"RatemapOnError {self.on_error}",
            self.directives,
        ]
        self.conf.write_text("\n".join(lines) + "\n")
        return [program("apache2"), "-d", self.folder, "-f", self.conf, "-DFOREGROUND"]

    def run(self, *arguments):
        """Runs a separate apache2 process that exits by itself, such as `apache2 -t`."""
        command = [*self.command(), *arguments]
        options = {"capture_output": True, "text": True, "start_new_session": True}
        return subprocess.run(
            command, timeout=TIMEOUT, check=False, env=self.site.environment(), **options
        )

    def generation(self):
        return self.log().count("resuming normal operations")

    def is_ready(self):
        return self.generation() > 0 and super().is_ready()

    def restart(self, how=signal.SIGUSR1, waits_for_old_workers=True):
        """Restarts with the current `directives`, gracefully by default."""
        generation, old = self.generation(), set(self.workers())
        self.command()
        self.process.send_signal(how)
        wait_until(lambda: self.generation() > generation, self.log)
        if waits_for_old_workers:
            self.wait_for_exit_of(old)

    def wait_for_exit_of(self, old_workers):
        """A new prefork child can miss the signal, and then exits at its next connection."""
        wait_until(lambda: self.is_ready() and not old_workers & set(self.workers()), self.log)

    def accesses(self, count):
        """Returns the first lines of the access log, which Apache writes after it responds."""
        wait_until(lambda: self.access_file.read_text().count("\n") >= count, self.log)
        lines = self.access_file.read_text().splitlines()[:count]
        return [json.loads(line.replace("\\x", "\\u00")) for line in lines]


class Prefork(Apache):
    mpm = "mpm_prefork"
    mpm_directives = f"""
        StartServers {WORKERS}
        MinSpareServers {WORKERS}
        MaxSpareServers {WORKERS + 1}
        MaxRequestWorkers {WORKERS}
    """


class Event(Apache):
    mpm = "mpm_event"
    mpm_directives = f"""
        StartServers {WORKERS}
        ServerLimit {WORKERS * 8}
        ThreadsPerChild 8
        MaxRequestWorkers {WORKERS * 8}
        MinSpareThreads {WORKERS * 8}
        MaxSpareThreads {WORKERS * 16}
    """
