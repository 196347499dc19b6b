"""Runs nginx and Apache with the configuration that a page of the manual shows."""

import re

from apache_server import Event
from harness import SOURCE, USER, WORKERS, Server, Site, program
from nginx_server import MODULE, PROCESSES, TEMPORARY_PATHS, Nginx


class PageSite(Site):
    page = None  # in docs/how-to
    upstream_port = None  # of the application, if that is not `backend`

    def blocks(self, language, port=None):
        """The page's code blocks, with this site's paths and ports."""
        text = (SOURCE / "docs/how-to" / self.page).read_text()
        for old, new in [
            ("region = web\nowner  = www-data\n", ""),
            ("[ratemap]\n", ""),
            ("/etc/ratemap", str(self.folder)),
            ("/run/php", str(self.folder / "run")),
            ("/srv", str(self.folder / "srv")),
            ("listen 80;", f"listen 127.0.0.1:{port};"),
            ("*:80>", f"*:{port}>"),
            ("127.0.0.1:8000", f"127.0.0.1:{self.upstream_port or self.backend.port}"),
        ]:
            text = text.replace(old, new)
        return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


class PageNginx(Nginx):
    """The page's first nginx block goes into `http`."""

    def config_text(self):
        return f"""
            load_module {MODULE};
            {PROCESSES}
            events {{}}
            http {{
                {TEMPORARY_PATHS}
                access_log access.log;
                {self.site.blocks("nginx", self.port)[0]}
            }}
        """


def page_apache(site, server_type=Event, directives="", modules=()):
    server = server_type(site, modules=modules)
    (block,) = site.blocks("apache", server.port)
    server.policy_file_directive = ""
    server.directives = f"FallbackResource disabled\n{directives}\n{block}"
    return server


class PlainFpm(Server):
    """PHP-FPM without the extension."""

    preloads_sanitizer = False

    def __init__(self, site):
        super().__init__(site)
        self.socket = site.folder / "run/php-fpm.sock"

    def command(self):
        self.socket.parent.mkdir()
        lines = [
            f"[global]\nerror_log = {self.log_file}\n[www]\nlisten = {self.socket}",
            *(f"{name} = {USER}" for name in ("user", "group", "listen.owner") if USER),
            f"pm = static\npm.max_children = {WORKERS}\n",
        ]
        (self.folder / "fpm.conf").write_text("\n".join(lines))
        return [program("php-fpm8.2"), "-n", "-F", "-y", self.folder / "fpm.conf"]

    def is_ready(self):
        return len(self.workers()) >= WORKERS
