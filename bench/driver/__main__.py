"""Measures what ratemap costs, beside its peers. docs/reference/performance.md has the results."""

import argparse
import signal
import sys
import time
from pathlib import Path

from . import (
    accuracy,
    charts,
    check_cost,
    cluster,
    environment,
    gateways,
    nginx_load,
    nginx_module,
    python_package,
    records,
    regions,
    replay,
    site,
    stores,
    tables,
    worker_pool,
)
from .case import Failed, Group, Options, Skipped, matches
from .programs import on_path
from .results import Results
from .targets import TARGETS, outcomes

# More would exhaust the limits in jobs.py.
ROUNDS_MAX = 100
QUICK = ["1-key/floor|token-bucket/verdict|decision"]
FAMILIES = {"cluster": "cluster-*", "nginx": "nginx-*"}

EXAMPLES = """
A pattern is GROUP[/ROW[/COLUMN]], and each part may hold wildcards and |:
  1-key  '1M-keys/token-bucket|folly*/verdict'  'processes/token-bucket*'
`cluster` stands for all the groups that lease from Redis, and this is one row:
  'cluster-overload/fixed-window, 4 hosts, moving'
"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/dev bench",
        description=__doc__,
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("patterns", nargs="*", metavar="PATTERN", help="what to run; default: everything")
    add("--list", action="store_true", help="print the names of the figures, and run nothing")
    add("--targets", action="store_true", help="run what the project's targets need")
    add("--quick", action="store_true", help="run one key's token bucket and the floor")
    add("--rounds", type=int, metavar="N", help="default: 1 to 25, by group")
    add("--scale", type=float, default=1, help="shrink keys and rounds, to test the benchmark")
    add("--traffic", type=Path, nargs="+", default=[], metavar="LOG", help="web access logs")
    form = parser.add_mutually_exclusive_group().add_argument
    form("--json", action="store_true", help="print every sample as JSON")
    form("--markdown", action="store_true", help="print the tables as Markdown")
    add("--save", type=Path, metavar="FILE", help="also write the JSON to a file")
    add("--load", type=Path, metavar="FILE", help="show a saved run, and measure nothing")
    add("--charts", type=Path, metavar="DIR", help="write SVG charts; needs gnuplot")
    add("--build", type=Path, default=Path("build/bench"), metavar="DIR", help="meson's folder")
    add("--library", type=Path, metavar="DIR", help="where the libratemap.so to measure is")

    arguments = parser.parse_intermixed_args()
    if arguments.rounds is not None and not 1 <= arguments.rounds <= ROUNDS_MAX:
        parser.error(f"--rounds must be from 1 to {ROUNDS_MAX}")
    if not 0 < arguments.scale <= 1:
        parser.error("--scale must be above 0 and at most 1")
    if arguments.load and (arguments.patterns or arguments.targets or arguments.quick):
        parser.error("--load shows the whole of a saved run, and takes no selection")
    if arguments.save and not arguments.save.parent.is_dir():
        parser.error(f"--save: there is no folder {arguments.save.parent}")
    for log in arguments.traffic:
        if not log.is_file():
            parser.error(f"--traffic: there is no file {log}")
    return arguments


def names_in(groups: list[Group]) -> list[str]:
    return [name for group in groups for case in group.cases for name in group.names(case)]


def select(arguments: argparse.Namespace) -> list[Group]:
    groups = [*check_cost.groups(), records.group(), site.group(), *regions.groups()]
    groups += [accuracy.group(arguments.traffic)]
    groups += [*nginx_module.groups(), *nginx_load.groups(), *worker_pool.groups()]
    groups += [*python_package.groups(), stores.group(), *gateways.groups(), *replay.groups()]
    groups += cluster.groups()
    patterns = [FAMILIES.get(pattern, pattern) for pattern in arguments.patterns]
    patterns += QUICK if arguments.quick else []
    if arguments.targets:
        patterns += [pattern for target in TARGETS for pattern in target.patterns()]
    names = names_in(groups)
    for pattern in patterns:
        if not any(matches(pattern, name) for name in names):
            raise Failed(f'nothing is named "{pattern}"; --list prints the names')
    return [chosen for group in groups if (chosen := group.only(patterns or ["*"])).cases]


def load(file: Path) -> Results:
    try:
        return Results.from_json(file.read_text())
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Failed(f"{file} is not the JSON of a run") from error


def measure(arguments: argparse.Namespace) -> Results:
    groups = select(arguments)
    options = Options(arguments.build, arguments.scale)
    if arguments.library:
        environment.use_library(arguments.library)
    results = Results(environment.describe(options, arguments.library))
    for group in groups:
        start = time.monotonic()
        results.groups[group.name] = group.measure(options, arguments.rounds)
        if len(groups) > 1:
            print(f"bench: {group.name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    return results


def as_json(results: Results) -> str:
    return results.to_json(
        targets=[
            outcome._asdict() | {"measured": outcome.measured and outcome.measured._asdict()}
            for outcome in outcomes(results)
        ]
    )


def as_text(results: Results, arguments: argparse.Namespace) -> str:
    markdown = arguments.markdown
    parts = [tables.group(name, table, markdown) for name, table in results.groups.items()]
    if not arguments.quick:
        parts = [tables.setting(results, markdown), *parts, tables.targets(results, markdown)]
    return "\n".join(parts).rstrip()


def run(arguments: argparse.Namespace) -> None:
    if arguments.list:
        print(*names_in(select(arguments)), sep="\n")
        return
    if arguments.charts:
        on_path("gnuplot")  # before minutes are spent

    results = load(arguments.load) if arguments.load else measure(arguments)
    if arguments.save:
        arguments.save.write_text(as_json(results) + "\n")
    print(as_json(results) if arguments.json else as_text(results, arguments))
    if arguments.charts:
        charts.draw(results, arguments.charts)


def main() -> None:
    # As an exception, so that servers are stopped and their folders removed.
    for ending in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        run(parse_arguments())
    except (Failed, Skipped, OSError) as error:
        sys.exit(f"bench: {error}")


if __name__ == "__main__":
    main()
