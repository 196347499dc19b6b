"""Runs the examples in docs/how-to/python.md unchanged."""

import os
import re
import shlex
import zipfile
from shutil import copy, copytree

import python_server
from harness import BUILD, SOURCE, TIMEOUT, Site, program
from scripts import output_of

PAGE = (SOURCE / "docs/how-to/python.md").read_text()
PACKAGES = BUILD / "adapters/python"
PYTHON = (PACKAGES / "interpreter").read_text().strip()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


WSGI_SITE, ASGI_SITE, CHECKS, WAITS = blocks("python")


class Manual(Site):
    def setUp(self):
        super().setUp()
        (policies,) = blocks("ini")
        self.configure(policies.removeprefix("[ratemap]\nregion = shop\n"))

    def output_of(self, *command, **variables):
        return output_of(self, *command, env=os.environ | variables, timeout=10 * TIMEOUT)

    def serves_example(self, base, name, source):
        (line,) = [block for block in blocks("sh") if f"{name}:app" in block]
        server_name, *arguments = shlex.split(line.removesuffix("&\n"))

        class Example(base):
            loads = 0

            def command(self):
                self.copy_files()
                (self.folder / f"{name}.py").write_text(source)
                copy(self.site.config, self.folder)
                address = {"gunicorn": "--bind=127.0.0.1:", "uvicorn": "--port="}[server_name]
                return [program(server_name), f"{address}{self.port}", *arguments]

        server = Example(self).start()
        self.assertEqual(server.statuses(50, "/api/a", headers=["X-Api-Key: k"]).keys(), {200, 429})
        self.assertGreater(self.stats()["policies"]["api.read"]["denied"], 0)
        self.assertEqual(server.ask("/api/a").body, b"hello\n")

    def test_the_wsgi_example_limits_by_the_routes(self):
        self.serves_example(python_server.Gunicorn, "wsgi_site", WSGI_SITE)

    def test_the_asgi_example_limits_by_its_key(self):
        self.serves_example(python_server.Uvicorn, "asgi_site", ASGI_SITE)

    def test_the_wheel_contains_only_the_package_and_the_examples_run_and_pass_mypy(self):
        checkout, venv = self.folder / "checkout", self.folder / "venv"
        for name in "include", "lib", "adapters/python", "docs":
            copytree(SOURCE / name, checkout / name)
        for name in "pyproject.toml", "meson.build", "meson_options.txt", "LICENSE":
            copy(SOURCE / name, checkout)
        self.output_of(PYTHON, "-m", "venv", "--system-site-packages", "--without-pip", venv)
        python, offline = venv / "bin/python", ["--no-build-isolation", "--no-index"]
        self.output_of(python, "-m", "pip", "wheel", "--no-cache-dir", *offline, checkout)

        (wheel,) = self.folder.glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            held = {name for name in archive.namelist() if ".dist-info/" not in name}
        wanted = [
            *(SOURCE / "adapters/python/ratemap").glob("*py*"),
            *PACKAGES.glob("ratemap/*.so"),
        ]
        self.assertEqual(held, {f"ratemap/{file.name}" for file in wanted if file.is_file()})

        self.output_of(python, "-m", "pip", "install", *offline, wheel)
        where = self.output_of(python, "-c", "import ratemap; print(ratemap.__file__)")
        self.assertTrue(where.startswith(str(venv)), where)
        self.assertEqual(self.output_of(python, "-c", CHECKS), "")
        self.assertIn("Retry-After", self.output_of(python, "-c", WAITS))

        misuse = "limiter.check('api.read', 7)  # type: ignore[arg-type]\n"
        misuse += "unused = profile(7)  # type: ignore[arg-type]\n"
        # mypy 1.0 warns about every lambda with untyped arguments.
        mypy = [program("mypy"), "--strict", "--no-warn-return-any", "--python-executable", python]
        self.output_of(*mypy, "-c", CHECKS + WAITS + misuse)
