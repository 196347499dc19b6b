"""The driver's side of runner/main.c."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from .case import Case, Fixtures, Meter, Options, Skipped
from .programs import Process, answer_of, finish, started

TRIAL_CHECKS = 2000
FLOOD_FACTOR = 4  # so many times the keys that a table has room for leave no slot free
PERCENTILES = ("mean", "p50", "p99", "p99.9", "max")

OPTIONAL_PROGRAMS = {
    "folly": "built without folly, which tools/dev bench installs if micromamba is on PATH",
    "redis": "built without hiredis",
}


def program_for(subject: str, options: Options) -> Path:
    peer = subject.partition("-")[0]
    if peer not in OPTIONAL_PROGRAMS:
        return options.build / "bench/bench-runner"
    program = options.build / f"bench/bench-{peer}"
    if not program.exists():
        raise Skipped(OPTIONAL_PROGRAMS[peer])
    return program


class Runner:
    def __init__(self, process: Process) -> None:
        self._process = process
        answer_of(process)  # that it is ready

    def time(self, usage: str, order: str, figures: str, checks: int) -> dict[str, float]:
        return dict(json.loads(answer_of(self._process, f"{usage} {order} {figures} {checks}")))

    def checks_lasting(self, milliseconds: float, usage: str, order: str, scale: float) -> int:
        trial = max(round(TRIAL_CHECKS * scale), 64)
        mean_ns = self.time(usage, order, "mean", trial)["mean"]
        return max(trial, round(milliseconds * scale * 1e6 / max(mean_ns, 10)))


@dataclass(frozen=True)
class Job:
    """The fields of runner/job.h. `room` is the policy's `keys`, where that is more than in use."""

    subject: str
    keys: int = 1
    fill: int = 1
    repeats: int = 0
    processes: int = 1
    crowded: bool = False
    own_keys: bool = False
    denied: bool = False
    policy: str = ""
    room: int = 0
    syncs: bool = False
    floods: bool = False
    refund: bool = False
    held: int = 1
    pause_us: int = 0
    records: int = 0
    own_record: str = ""
    user_agent: str = ""
    interval_us: int = 1
    burst: int = 1
    socket: str = ""
    resource: str = ""
    server_pid: int = 0

    def _arguments(self, options: Options) -> list[str]:
        keys = options.scaled(self.keys)
        in_use = keys * self.processes if self.own_keys else keys
        room = max(keys // FLOOD_FACTOR, 1) if self.floods else max(self.room, in_use)
        fields = asdict(replace(self, keys=keys, policy=f"{self.policy}\nkeys = {room}"))
        del fields["room"]
        fields["records"] = options.scaled(self.records)
        return [
            f"{name}={value if isinstance(value, str) else int(value)}"
            for name, value in fields.items()
        ]

    @contextmanager
    def open(self, fixtures: Fixtures) -> Iterator[Runner]:
        program = program_for(self.subject, fixtures.options)
        # folly's jemalloc takes huge pages for the tuned maps, where the system gives them.
        prefix = ["env", "MALLOC_CONF=thp:always"] if self.subject.endswith("-tuned") else []
        with started([*prefix, program, *self._arguments(fixtures.options)]) as process:
            yield Runner(process)
            finish(process)


@dataclass(frozen=True)
class Timing:
    """How to time a job."""

    usage: str = "verdict"
    order: str = "uniform"
    milliseconds: float = 10
    has_percentiles: bool = False

    def meter(self, fixtures: Fixtures, job: Job) -> Meter:
        runner = fixtures.get(job)
        checks = runner.checks_lasting(
            self.milliseconds / job.processes, self.usage, self.order, fixtures.options.scale
        )
        figures = "percentiles" if self.has_percentiles else "mean"
        return lambda: list(runner.time(self.usage, self.order, figures, checks).values())

    def case(self, row: str, column: str, job: Job) -> Case:
        return Case(row, [column], lambda fixtures: self.meter(fixtures, job))

    def percentile_case(self, row: str, job: Job) -> Case:
        timing = replace(self, has_percentiles=True)
        return Case(row, PERCENTILES, lambda fixtures: timing.meter(fixtures, job))
