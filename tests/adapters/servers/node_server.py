"""Node.js servers with the package: under `cluster`, under pm2, and in worker threads."""

import json
import shutil
import signal
import socket
import subprocess

from harness import BUILD, SOURCE, TIMEOUT, WORKERS, program
from script_server import ScriptServer

TOOLS = SOURCE / "build/node"
CURRENT = TOOLS / "bin/node"
SCRIPTS = SOURCE / "tests/adapters/node"


def install(folder):
    """Makes a project in the folder, with the built package, the scripts and the other packages."""
    modules = folder / "node_modules"
    if modules.exists():
        return
    package = modules / "ratemap"
    shutil.copytree(SOURCE / "adapters/node", package / "adapters/node")
    shutil.copy(SOURCE / "package.json", package)
    shutil.copy(BUILD / "adapters/node/ratemap.node", package / "adapters/node/lib")
    for other in (TOOLS / "node_modules").iterdir():
        (modules / other.name).symlink_to(other)
    for script in SCRIPTS.glob("*.*js"):
        shutil.copy(script, folder)


class Cluster(ScriptServer):
    """`source` is the text of an application, which otherwise is one of tests/adapters/node."""

    script = "express_app.js"
    ready_line = "listening\n"
    is_current = False
    preloads_sanitizer = False  # it can deadlock when Node forks, so only the workers get it

    def __init__(self, site, *, source=None, script=None, **options):
        super().__init__(site, **options)
        self.script = script or self.script
        # With round robin, a connection that was meant for a killed worker may never be answered.
        self.scheduling = "rr" if source else "none"
        install(self.folder)
        if source:
            (self.folder / self.script).write_text(source)

    def node(self):
        return CURRENT if self.is_current else program("node")

    def command(self):
        return [self.node(), "primary.js", self.script]

    def settings(self):
        return super().settings() | {
            "PORT": str(self.port),
            "WORKER_ENV": json.dumps(self.site.environment({})),
            "NODE_CLUSTER_SCHED_POLICY": self.scheduling,
        }

    def restart(self):
        self.process.send_signal(signal.SIGHUP)
        self.await_new_workers()


class Fastify(Cluster):
    script = "fastify_app.js"
    is_current = True


class Pm2(Cluster):
    is_current = True

    def command(self):
        runtime = TOOLS / "node_modules/pm2/bin/pm2-runtime"
        return [self.node(), runtime, "start", self.script, "--instances", str(WORKERS)]

    def settings(self):
        """Without the last two, pm2 would ask its makers for the latest version."""
        return super().settings() | {
            "PM2_HOME": str(self.folder / "pm2"),
            "PM2_DISABLE_VERSION_CHECK": "true",
            "PM2_DISCRETE_MODE": "true",
        }

    def is_ready(self):
        with socket.socket() as probe:
            is_listening = probe.connect_ex(("127.0.0.1", self.port)) == 0
        return is_listening and self.log().count("] online") >= self.starts

    def restart(self):
        command = [self.node(), TOOLS / "node_modules/pm2/bin/pm2", "reload", "all"]
        subprocess.run(
            command,
            cwd=self.folder,
            capture_output=True,
            timeout=TIMEOUT,
            check=True,
            **self.process_options(),
        )
        self.await_new_workers()
