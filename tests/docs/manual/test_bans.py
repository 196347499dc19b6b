"""Follows docs/how-to/bans.md from top to bottom, on nginx and Apache."""

import os

from harness import BUILD, WORKERS, ServerCase, program, runs

PAGE = "how-to/bans.md"
IS_ROOT = os.geteuid() == 0

NGINX = """
load_module {build}/adapters/nginx/ngx_http_ratemap_module.so;
daemon off; pid nginx.pid; worker_processes {workers}; user www-data;
events {{}}
http {{
    access_log off;
    client_body_temp_path temp; fastcgi_temp_path temp; proxy_temp_path temp;
    scgi_temp_path temp; uwsgi_temp_path temp;
    {page}
}}
"""

APACHE = """
LoadModule mpm_prefork_module {modules}/mod_mpm_prefork.so
LoadModule authz_core_module {modules}/mod_authz_core.so
LoadModule dir_module {modules}/mod_dir.so
LoadModule ratemap_module {build}/adapters/apache/mod_ratemap.so
ServerName example.com
User www-data
Group www-data
StartServers {workers}
MaxRequestWorkers {workers}
DefaultRuntimeDir .
Mutex file:.
PidFile apache.pid
ErrorLog apache2.log
DocumentRoot .
{page}
"""


class Bans(ServerCase):
    varying = r" (1h|59m( \d+s)?) +"

    @runs(PAGE, "Set up the servers", None)
    def setUp(self, policies, nginx, apache):
        super().setUp()
        self.configure(policies if IS_ROOT else policies.replace("owner  = www-data\n", ""))
        self.write("index.html", "hello\n")
        self.folder.chmod(0o755)
        (self.folder / "index.html").chmod(0o644)

        modules = self.run_program(program("apxs"), "-q", "LIBEXECDIR").strip()
        settings = {"build": BUILD, "workers": WORKERS, "modules": modules}
        self.write("nginx.conf", NGINX.format(page=self.localize(nginx), **settings))
        self.write("apache.conf", APACHE.format(page=self.localize(apache), **settings))
        folder = self.folder
        self.start_server(8000, "nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf")
        self.start_server(8001, "apache2", "-d", folder, "-f", "apache.conf", "-DFOREGROUND")

    @runs(PAGE, "Escalating bans", "console")
    @runs(PAGE, "Lift a ban", "console")
    @runs(PAGE, "Blocklists and allowlists", "console")
    def test_a_ban_in_nginx_escalates_applies_in_apache_and_ends_with_one_unban(
        self, escalate, refuse, lift, lists
    ):
        for session in escalate, refuse, lift, lists:
            self.follow(session)
        verdicts = [
            self.json_of("explain", "GET", "/", "--from", address)["allowed"]
            for address in ("203.0.113.9", "2001:db8::1", "198.51.100.8", "198.51.100.7")
        ]
        self.assertEqual(verdicts, [False, False, False, True])
