"""Disposable Debian systems. Each is an overlay on a debootstrap base or on another system."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]
BASE = Path(os.environ.get("RATEMAP_DEBIAN", SOURCE / "build/debian"))
CHECKOUT = "/srv/ratemap"
PRELUDE = (HERE / "prelude.sh").read_text()

ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/root",
    "LANG": "C.UTF-8",
    "DEBIAN_FRONTEND": "noninteractive",
} | {name: value for name, value in os.environ.items() if name == "http_proxy"}


def git(folder, *arguments):
    identity = ["-c", "user.name=tests", "-c", "user.email=tests@localhost"]
    return subprocess.check_output(["git", "-C", folder, *identity, *arguments], text=True)


class Machine:
    """A system whose files persist between scripts. Its processes and /dev/shm do not."""

    def __init__(self, parent=None):
        self.folder = Path(tempfile.mkdtemp(prefix="machine-", dir=BASE.parent))
        unittest.addModuleCleanup(shutil.rmtree, self.folder)
        self.files = self.folder / "files"
        self.files.mkdir(0o755)
        self.layers = [parent.files, *parent.layers] if parent else [BASE]

    def path(self, name):
        path = self.files / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def clone(self):
        """Clones the working tree, including uncommitted changes, through a git URL."""
        origin = self.folder / "origin"
        for name in git(SOURCE, "ls-files", "-zco", "--exclude-standard").split("\0"):
            if (SOURCE / name).is_file():
                (origin / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(SOURCE / name, origin / name)
        git(origin, "init", "--quiet")
        git(origin, "add", "--all")
        git(origin, "commit", "--quiet", "--message", "The source under test")
        git(origin, "clone", "--quiet", origin.as_uri(), self.path(CHECKOUT))
        return self

    def run(self, *steps):
        """Runs the steps in one shell, which starts in the checkout. Returns all its output."""
        self.path(CHECKOUT).mkdir(exist_ok=True)
        script = [PRELUDE, f"cd {CHECKOUT}", *steps]
        self.path("script").write_text("\n".join(script) + "\n")
        namespaces = ["unshare", "--mount", "--ipc", "--pid", "--fork", "--kill-child"]
        done = subprocess.run(
            [*namespaces, HERE / "run_in_overlay.sh", ":".join(map(str, self.layers)), self.folder],
            cwd=self.folder,
            env=ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=3000,
            check=False,
        )
        if done.returncode:
            raise AssertionError("\n".join(done.stdout.splitlines()[-60:]))
        return done.stdout
