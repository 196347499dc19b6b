"""Puma in cluster mode and Unicorn, with the gem."""

import os
import shutil
import signal

from harness import BUILD, SOURCE, WORKERS, is_alive, program, wait_until
from script_server import ScriptServer

SCRIPTS = SOURCE / "tests/adapters/ruby"


def install(folder):
    """Copies the built gem's files, and returns the environment in which Ruby finds them."""
    library = folder / "lib"
    shutil.copytree(SOURCE / "adapters/ruby/lib", library, dirs_exist_ok=True)
    shutil.copy(BUILD / "adapters/ruby/native.so", library / "ratemap")
    return os.environ | {"RUBYLIB": str(library), "HOME": str(folder)}


class RackServer(ScriptServer):
    """`source` is the text of config.ru, which otherwise is that of tests/adapters/ruby."""

    preloads = False

    def __init__(self, site, *, source=None, **options):
        super().__init__(site, **options)
        self.environment = install(self.folder)
        (self.folder / "config.ru").write_text(source or (SCRIPTS / "config.ru").read_text())

    def restart(self):
        old = self.workers()
        self.process.send_signal(self.restart_signal)
        self.await_new_workers()
        wait_until(lambda: not any(map(is_alive, old)), self.log)


class Puma(RackServer):
    ready_line = ") booted"
    restart_signal = signal.SIGUSR2

    def command(self):
        (self.folder / "puma.rb").write_text(
            f"bind 'tcp://127.0.0.1:{self.port}'\nworkers {WORKERS}\nthreads 0, 8\n"
            f"environment 'production'\npreload_app! {str(self.preloads).lower()}\n"
            "worker_check_interval 1\nSTDOUT.sync = true\n"
        )
        return [program("puma"), "--config", "puma.rb"]


class PreloadedPuma(Puma):
    preloads = True


class Unicorn(RackServer):
    ready_line = " ready\n"
    restart_signal = signal.SIGHUP

    def __init__(self, site, **options):
        super().__init__(site, **options)
        self.starts += 1  # the master logs the line too

    def command(self):
        (self.folder / "unicorn.rb").write_text(
            f"listen '127.0.0.1:{self.port}'\nworker_processes {WORKERS}\n"
            f"preload_app {str(self.preloads).lower()}\n"
        )
        return [program("unicorn"), "--env", "none", "--config-file", "unicorn.rb"]


class PreloadedUnicorn(Unicorn):
    preloads = True
