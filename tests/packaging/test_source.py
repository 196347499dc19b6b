"""Runs each documented way to build from source, in a clone on a bare system."""

import unittest

from machine import CHECKOUT, Machine
from manual_steps import (
    C_EXAMPLE,
    LEAVE_CHECKOUT,
    RUN_PROGRAM,
    TEN_OF_TWENTY,
    WRITE_POLICIES,
    WRITE_PROGRAM,
    ends_in_429,
    install_steps,
    prints,
    python_limits_across_forks,
    quick_start,
    steps_of,
    without_root,
)

CURL = "apt-get install --no-install-recommends curl"


class Source(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        (library,) = install_steps("Library only")
        dependencies, cls.build_library = library.split("\n", 1)
        cls.core = Machine().clone()
        cls.core.run(dependencies)

    def test_the_readme_quick_start_needs_root_only_to_install_dependencies(self):
        dependencies, *rest = ends_in_429(steps_of("README.md", "Quick start"))
        Machine().clone().run(dependencies, without_root(*rest))

    def test_the_library_only_build_needs_only_liburcu_and_runs_the_c_example(self):
        linked = "readelf -d /usr/local/lib/*/libratemap.so | grep -oP 'NEEDED.*\\[\\Klib[\\w-]+'"
        Machine(self.core).run(
            self.build_library,
            prints(f"{linked} | grep -v ^liburcu", "libc\n"),
            LEAVE_CHECKOUT,
            WRITE_POLICIES,
            WRITE_PROGRAM,
            RUN_PROGRAM,
        )

    def test_a_subproject_links_shared_and_static_with_lto_and_unity_builds(self):
        run = [prints("out/login | sort | uniq -c", TEN_OF_TWENTY), "rm /dev/shm/ratemap.demo"]
        uses_shared = "ldd out/login | grep -c libratemap || true"
        Machine(self.core).run(
            LEAVE_CHECKOUT,
            f"mkdir subprojects; cp -r {CHECKOUT} subprojects/ratemap",
            WRITE_POLICIES,
            WRITE_PROGRAM,
            *install_steps("Meson subproject"),
            "meson setup out -Db_lto=true --unity=on; ninja -C out",
            *run,
            prints(uses_shared, "1\n"),
            "sed -i 's/fallback:/static: true, &/' meson.build; ninja -C out",
            *run,
            prints(uses_shared, "0\n"),
        )

    def test_every_quick_start_ends_in_a_429_after_a_source_install(self):
        built = Machine(self.core)
        built.run(*install_steps("Build from source"), CURL, LEAVE_CHECKOUT, *C_EXAMPLE)
        built.run(*install_steps("Adapters from source"))
        built.run("apt-get install --no-install-recommends gunicorn")
        for server in "nginx", "apache", "php", "python":
            with self.subTest(server):
                install, *rest = quick_start(server)
                Machine(built).run(install.partition("\n")[2], *rest)

    def test_pip_installs_from_a_git_url_and_from_a_wheel_into_fresh_environments(self):
        from_git, from_wheel = install_steps("pip")
        machine = Machine(self.core)
        machine.run(
            "apt-get install --no-install-recommends python3-mesonpy",
            "python3 tests/packaging/wheelhouse.py /srv/wheelhouse",
            "export PIP_NO_INDEX=1 PIP_FIND_LINKS=/srv/wheelhouse",
            from_git,
            from_wheel,
        )
        machine.run(f"rm -r {CHECKOUT}/*", *python_limits_across_forks("~/venv/bin/python"))
        machine.run(*python_limits_across_forks("~/other-venv/bin/python"))
