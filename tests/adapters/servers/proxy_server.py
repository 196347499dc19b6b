"""Forward-auth proxies in front of `ratemap serve`, run with the manual's example configs."""

import os

from harness import EXAMPLES, RATEMAP, SOURCE, WORKERS, Server, program


class Serve(Server):
    def command(self):
        options = ["--listen", f"127.0.0.1:{self.port}", "--workers", str(WORKERS)]
        return [RATEMAP, "serve", "-c", self.site.config, *options]


class Proxy(Server):
    edits = ()  # replacements in the example, as (old, new)

    def start(self):
        self.limiter = Serve(self.site).start()
        return super().start()

    def stop(self):
        if self.process:
            super().stop()
            self.limiter.stop()

    def log(self):
        return super().log() + self.limiter.log()

    def example(self, name, listen, replacement):
        text = (EXAMPLES / name).read_text()
        for old, new in [
            *self.edits,
            ("127.0.0.1:8080", f"127.0.0.1:{self.limiter.port}"),
            ("127.0.0.1:3000", f"127.0.0.1:{self.site.backend.port}"),
            (listen, replacement),
        ]:
            assert text.count(old) == 1, old
            text = text.replace(old, new)
        return text

    def workers(self):
        return self.limiter.workers()


class AuthRequest(Proxy):
    http_directives = ""

    def command(self):
        site = self.example("auth-request.conf", "listen 8000;", f"listen 127.0.0.1:{self.port};")
        kinds = ["client_body", "fastcgi", "proxy", "scgi", "uwsgi"]
        temporary = " ".join(f"{kind}_temp_path temp;" for kind in kinds)
        (self.folder / "nginx.conf").write_text(
            f"daemon off; pid pid; worker_processes {WORKERS}; events {{}}\n"
            f"http {{ access_log off; {temporary} {self.http_directives}\n{site}}}\n"
        )
        return [program("nginx"), "-e", "stderr", "-p", self.folder, "-c", "nginx.conf"]


class Caddy(Proxy):
    def command(self):
        site = self.example("Caddyfile", ":8000 {", f":{self.port} {{\n\tbind 127.0.0.1")
        (self.folder / "Caddyfile").write_text("{\n\tadmin off\n\tauto_https off\n}\n" + site)
        return [program("caddy"), "run", "--config", "Caddyfile"]

    def process_options(self):
        homes = dict.fromkeys(["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"], str(self.folder))
        return {"env": os.environ | homes}


class Traefik(Proxy):
    def command(self):
        (self.folder / "site.yml").write_text(self.example("traefik.yml", "http:\n", "http:\n"))
        return [
            SOURCE / "build/gateways/bin/traefik",
            f"--entrypoints.web.address=127.0.0.1:{self.port}",
            "--providers.file.filename=site.yml",
            "--providers.providersthrottleduration=10ms",
            "--global.checknewversion=false",
            "--global.sendanonymoususage=false",
        ]

    def is_ready(self):
        """It listens before it has its routers. ratemap refuses this probe without a charge."""
        return (
            super().is_ready() and self.ask("/", headers=["X-Original-URI: /probe"]).status == 400
        )
