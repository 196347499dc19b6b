"""The groups that measure whole regions, through region.c."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from .case import Case, Failed, Fixtures, Group, Meter
from .jobs import ALGORITHMS, SLIDING_LOG, TOKEN_BUCKET, Algorithm, policy_text
from .programs import output_of, scratch_folder

MEMORY_SIZES = [10_001, 12_345, 100_000, 131_073, 1_000_000]
START_SIZES = {"10k": 10**4, "1M": 10**6}


def _sample(fixtures: Fixtures, *arguments: str) -> dict[str, float]:
    return dict(json.loads(output_of([fixtures.options.build / "bench/bench-region", *arguments])))


@contextmanager
def _region_file() -> Iterator[Path]:
    with scratch_folder("/dev/shm") as folder:
        yield folder / "region"


def _start(fixtures: Fixtures, algorithm: Algorithm, keys: int, file: Path) -> dict[str, float]:
    settings = algorithm.settings(f"{algorithm.many_keys}\nkeys = {keys}")
    return _sample(fixtures, "start", policy_text(settings, f"region = {file}"))


def _cold_start(algorithm: Algorithm, keys: int, fixtures: Fixtures) -> Meter:
    def create_and_attach() -> list[float]:
        with _region_file() as file:
            starts = [
                _start(fixtures, algorithm, fixtures.options.scaled(keys), file) for _ in range(2)
            ]
        if [start["used"] for start in starts] != [1, 2]:
            raise Failed(f"{algorithm.name}: two processes did not share a count: {starts}")
        return [start["ns"] / 1000 for start in starts]

    create_and_attach()  # skips the case if there is no room for it
    return create_and_attach


def _bytes_per_key(fixtures: Fixtures, algorithm: Algorithm, keys: int) -> float:
    """The bytes that the file system has allocated to the region's tables."""
    with _region_file() as file:
        table_bytes = _start(fixtures, algorithm, 1, file)["table_bytes"]
        header_bytes = file.stat().st_blocks * 512 - table_bytes
    with _region_file() as file:
        _start(fixtures, algorithm, keys, file)
        return (file.stat().st_blocks * 512 - header_bytes) / keys


def _memory(algorithm: Algorithm, keys: int, fixtures: Fixtures) -> Meter:
    found = _bytes_per_key(fixtures, algorithm, fixtures.options.scaled(keys))
    return lambda: [found]


def _log_entry(keys: int, fixtures: Fixtures) -> Meter:
    (log,), (bucket,) = (
        _memory(SLIDING_LOG, keys, fixtures)(),
        _memory(TOKEN_BUCKET, keys, fixtures)(),
    )
    return lambda: [(log - bucket) / SLIDING_LOG.entries]


def _record(count: int, fixtures: Fixtures) -> Meter:
    def allocated(records: int) -> int:
        with _region_file() as file:
            region = f"region = {file}\nmax_records = {records}\nmax_auto_bans = 1"
            _sample(fixtures, "start", policy_text("limit = 1/d\nkeys = 1", region))
            return file.stat().st_blocks * 512

    count = fixtures.options.scaled(count)
    found = (allocated(1 + count) - allocated(1)) / count
    return lambda: [found]


def _save(fixtures: Fixtures) -> Meter:
    settings = f"{TOKEN_BUCKET.many_keys}\nkeys = {fixtures.options.scaled(10**6)}"

    def copy_and_save() -> list[float]:
        with _region_file() as file:
            policy = policy_text(settings, f"region = {file}\nsnapshot = {file}.snapshot")
            return list(_sample(fixtures, "save", policy, f"{file}.copy").values())

    return copy_and_save


def _reconfigure(fixtures: Fixtures) -> Meter:
    keys = fixtures.options.scaled(10**6)
    policies = [policy_text(f"limit = {limit}/d\nkeys = {keys}") for limit in (1, 2)]
    return lambda: list(_sample(fixtures, "reconfigure", *policies).values())


def groups() -> list[Group]:
    starts, sizes = [], []
    for algorithm in ALGORITHMS:
        row = algorithm.name + (f", limit {algorithm.entries}" if algorithm.entries else "")
        for size, keys in START_SIZES.items():
            columns = [f"create {size}", f"attach {size}"]
            starts.append(Case(row, columns, partial(_cold_start, algorithm, keys)))
        for keys in MEMORY_SIZES:
            sizes.append(Case(row, [str(keys)], partial(_memory, algorithm, keys)))
    sizes.append(Case(TOKEN_BUCKET.name, [str(10**7)], partial(_memory, TOKEN_BUCKET, 10**7)))
    for row, meter in ("a log's entry", _log_entry), ("a record", _record):
        sizes += [Case(row, [str(keys)], partial(meter, keys)) for keys in MEMORY_SIZES]

    reconfigure = [Case(TOKEN_BUCKET.name, ["apply", "stats"], _reconfigure)]
    save = [Case(TOKEN_BUCKET.name, ["copy", "save", "longest check"], _save)]
    return [
        Group("reconfigure", "ns for each of 1M live keys", reconfigure, rounds=7),
        Group("save", "ms, with 1M live keys", save, rounds=7),
        Group("cold-start", "µs from opening to the first decision, by `keys`", starts, rounds=7),
        Group("memory", "bytes for each key, by `keys`", sizes, rounds=1, is_exact=True),
    ]
