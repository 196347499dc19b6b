"""Builds the Debian packages on one bare system, and runs each quick start on another."""

import shutil
import unittest

from machine import CHECKOUT, Machine
from manual_steps import (
    C_EXAMPLE,
    C_INSTALL,
    LEAVE_CHECKOUT,
    install_steps,
    pages,
    prints,
    python_limits_across_forks,
    quick_start,
    write,
)

PACKAGES = f"{CHECKOUT}/build/packages"


class Packages(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        (build,) = install_steps("Debian packages")
        cls.builder = Machine().clone()
        cls.builder.run(build)

    def host(self):
        """Returns a bare system with only the package files, so their Depends must be complete."""
        host = Machine()
        shutil.copytree(self.builder.path(PACKAGES), host.path(PACKAGES))
        return host

    def test_the_build_installs_no_server_and_passes_lintian(self):
        Machine(self.builder).run(
            "test ! -e /usr/sbin/nginx -a ! -e /usr/sbin/apache2",
            "apt-get install --no-install-recommends lintian",
            "lintian --allow-root --fail-on error,warning build/packages/*.changes",
        )

    def test_the_c_quick_start_ends_in_a_429_and_the_manuals_are_installed(self):
        self.host().run(
            C_INSTALL,
            LEAVE_CHECKOUT,
            *C_EXAMPLE,
            "cc login.c -l:libratemap.a $(pkg-config --static --libs ratemap) -o static",
            prints("ldd static | grep -c libratemap || true", "0\n"),
            prints("./static | uniq -c", "     20 denied\n"),
            "cd /usr/share",
            "ls -L man/man1/ratemap.1.gz man/man5/ratemap.ini.5.gz man/man3/ratemap_check.3.gz",
            "ls doc/ratemap/docs/getting-started/install.md bash-completion/completions/ratemap",
            "ls zsh/vendor-completions/_ratemap fish/vendor_completions.d/ratemap.fish",
        )

    def check_quick_start_and_removal(self, server, package, config_test):
        self.host().run(
            *quick_start(server),
            "ratemap reset -c /etc/ratemap/limits.ini site 127.0.0.1",
            quick_start(server)[-1],
            f"apt-get remove {package}",
            config_test,
        )

    def test_the_nginx_quick_start_ends_in_a_429(self):
        test = "rm /etc/nginx/conf.d/ratemap.conf; nginx -t"
        self.check_quick_start_and_removal("nginx", "libnginx-mod-http-ratemap", test)

    def test_the_apache_quick_start_ends_in_a_429(self):
        test = "a2disconf ratemap; apache2ctl -t"
        self.check_quick_start_and_removal("apache", "libapache2-mod-ratemap", test)

    def test_the_php_quick_start_ends_in_a_429(self):
        test = prints("php -r 'echo \"no warning\\n\";' 2>&1", "no warning\n")
        self.check_quick_start_and_removal("php", "php-ratemap", test)

    def test_the_python_quick_start_ends_in_a_429(self):
        self.host().run(*quick_start("python"), *python_limits_across_forks("python3"))

    def check_lua_quick_start(self, page, language, packages, file, start):
        """Nothing listens on the backend's port, so an admitted request gets a 5xx."""
        policies, config = (
            pages.blocks(f"docs/how-to/{page}.md", "Quick start", kind)[0]
            for kind in ("ini", language)
        )
        ask = "curl -so /dev/null -w '%{http_code}\\n' http://127.0.0.1/api/a"
        self.host().run(
            f"apt-get install --no-install-recommends curl {packages} {PACKAGES}/lua-ratemap_*.deb",
            "mkdir -p /etc/ratemap; rm -f /etc/nginx/sites-enabled/default",
            write("/etc/ratemap/limits.ini", policies.text),
            write(file, config.text),
            start,
            prints(f"for i in $(seq 11); do {ask} & done | grep -c 429", "1\n"),
        )

    def test_the_haproxy_quick_start_ends_in_a_429_beside_debians_configuration(self):
        start = "mkdir -p /run/haproxy; haproxy -D -f /etc/haproxy/haproxy.cfg -f /etc/web.cfg"
        self.check_lua_quick_start("haproxy", "haproxy", "haproxy", "/etc/web.cfg", start)

    def test_the_openresty_quick_start_ends_in_a_429(self):
        packages, file = "nginx libnginx-mod-http-lua", "/etc/nginx/conf.d/web.conf"
        self.check_lua_quick_start("openresty", "nginx", packages, file, "service nginx restart")
