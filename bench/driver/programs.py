"""Starting other programs, so that none outlives the benchmark."""

import ctypes
import shutil
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from .case import Failed, Skipped

EXIT_SKIPPED = 77
PR_SET_PDEATHSIG = 1

Command = Sequence[str | Path]
Process = subprocess.Popen[str]


def on_path(name: str) -> str:
    path = shutil.which(name)
    if not path:
        raise Skipped(f"{name} is not on PATH")
    return path


@contextmanager
def scratch_folder(parent: str | None = None) -> Iterator[Path]:
    with TemporaryDirectory(prefix="ratemap-bench-", dir=parent) as folder:
        yield Path(folder)


@contextmanager
def started(command: Command, stop: signal.Signals = signal.SIGKILL) -> Iterator[Process]:
    def stop_with_parent() -> None:
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, stop)

    pipe = subprocess.PIPE
    process = subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, preexec_fn=stop_with_parent
    )
    with suppress(BrokenPipeError), process:
        try:
            yield process
        finally:
            process.send_signal(stop)


def finish(process: Process, text: str = "") -> str:
    """Ends its input with `text`, and returns the rest of its output."""
    output, complaint = process.communicate(text)
    if process.returncode == EXIT_SKIPPED:
        raise Skipped(complaint.strip().partition(": ")[2])
    if process.returncode != 0:
        said = complaint.strip() or output.strip() or f"exit status {process.returncode}"
        raise Failed(f"{said}\nfrom: {process.args!r}")
    return output


def answer_of(process: Process, request: str | None = None) -> str:
    """Sends a line, if there is one, and returns the next line of its output."""
    assert process.stdin and process.stdout
    if request is not None:
        with suppress(BrokenPipeError):  # the missing answer will say why
            print(request, file=process.stdin, flush=True)
    if line := process.stdout.readline():
        return line
    with suppress(BrokenPipeError):
        finish(process)
    raise Failed(f"no answer from {process.args!r}")


def output_of(command: Command, text: str = "") -> str:
    with started(command) as process:
        return finish(process, text)
