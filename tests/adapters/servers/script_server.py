"""What the Node.js and Ruby servers share."""

import os

from harness import USER, WORKERS, Server, wait_until


class ScriptServer(Server):
    """Its application reads `settings` from the environment, and each worker logs `ready_line`."""

    ready_line = None

    def __init__(self, site, **options):
        super().__init__(site, **options)
        self.starts, self.environment = WORKERS, os.environ

    def settings(self):
        return {
            "LIMITS": str(self.site.config),
            "ON_ERROR": self.on_error,
            "BACKEND": str(self.site.backend.port),
        }

    def process_options(self):
        user = {"user": USER, "group": USER} if USER else {}
        return {"env": self.environment | self.settings()} | user

    def is_ready(self):
        return self.log().count(self.ready_line) >= self.starts

    def await_new_workers(self):
        self.starts += WORKERS
        wait_until(self.is_ready, self.log)

    def kill_workers(self):
        super().kill_workers()
        self.await_new_workers()
