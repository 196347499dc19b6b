"""The project's targets. Each compares figures from the same rounds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from .case import matches
from .check_cost import STOCK_FOLLY_MAPS, TUNED_FOLLY_MAPS
from .cluster import LEASED, SHAPES
from .jobs import ALGORITHMS, TOKEN_BUCKET
from .results import Results, Summary, ratios
from .stores import ROWS as STORE_ROWS


class Outcome(NamedTuple):
    case: str
    target: str
    measured: Summary | None
    result: str


def _found(results: Results, pattern: str) -> list[list[float]]:
    return [
        samples
        for group, table in results.groups.items()
        for row, columns in table.rows.items()
        for column, samples in columns.items()
        if matches(pattern, f"{group}/{row}/{column}")
    ]


@dataclass(frozen=True)
class Target:
    """A bound on `top` ÷ `bottom`, or on `top` alone. Where `top` names several figures, the one
    that is worst for the target counts."""

    case: str
    top: str
    bottom: str | None
    bound: float
    is_ceiling: bool
    is_upper_quartile: bool = False  # otherwise the median is judged
    is_excess: bool = False  # `top` includes `bottom`, which is taken off it

    def patterns(self) -> list[str]:
        return [self.top, self.bottom] if self.bottom else [self.top]

    def evaluate(self, results: Results) -> Outcome:
        target = f"{'≤' if self.is_ceiling else '≥'} {self.bound:g}"
        candidates = _found(results, self.top)
        if self.bottom:
            bottom = results.samples(self.bottom)
            candidates = [
                [ratio - self.is_excess for ratio in ratios(top, bottom)]
                for top in candidates
                if bottom
            ]
        if not candidates:
            return Outcome(self.case, target, None, "not measured")

        pick_worst = max if self.is_ceiling else min
        worst = pick_worst(map(Summary.of, candidates), key=lambda summary: summary.median)
        figure = worst.high if self.is_upper_quartile else worst.median
        is_met = figure <= self.bound if self.is_ceiling else figure >= self.bound
        return Outcome(self.case, target, worst, "met" if is_met else "missed")


def _at_most(bound: float, case: str, top: str, bottom: str | None = None) -> Target:
    return Target(case, top, bottom, bound, is_ceiling=True)


def _at_least(bound: float, case: str, top: str, bottom: str | None = None) -> Target:
    return Target(case, top, bottom, bound, is_ceiling=False)


def _bucket(group: str, column: str = "verdict") -> str:
    return f"{group}/{TOKEN_BUCKET.name}/{column}"


def _faster(bound: float, group: str, peer: str, rows: Sequence[str]) -> Target:
    case = f"{group.replace('-', ' ')}: times faster than {peer}"
    return _at_least(bound, case, f"{group}/{'|'.join(rows)}/verdict", _bucket(group))


def _targets() -> Iterator[Target]:
    floor = "30-seconds/floor/verdict"
    verdict = _at_most(0.95, "1 key: verdict ÷ floor, upper quartile", _bucket("30-seconds"), floor)
    yield replace(verdict, is_upper_quartile=True)
    yield _at_most(1.15, "1 key: decision ÷ floor", _bucket("30-seconds", "decision"), floor)
    for other in ALGORITHMS[1:]:
        case, top = f"1 key: {other.name} ÷ token-bucket", f"1-key/{other.name}/verdict"
        yield _at_most(2 if other.entries else 1.5, case, top, _bucket("1-key"))

    yield _faster(2, "1-key", "folly's bare bucket", ["folly-bucket"])
    for bound, group in (4, "10k-keys"), (5, "1M-keys"):
        yield _faster(bound, group, "folly's map", STOCK_FOLLY_MAPS)
        yield _faster(bound, group, "folly's map, tuned", TUNED_FOLLY_MAPS)
    for bound, group in (5, "1-key"), (10, "1M-keys"):
        yield _faster(bound, group, "nginx", ["nginx"])
    yield _faster(300, "1-key", "pipelined Redis", ["redis-pipelined"])

    for single, batch in ("verdict", "batch"), ("decision", "batch-decision"):
        case = f"10M keys: times faster in batches, for a {single}"
        yield _at_least(2, case, _bucket("10M-keys", single), _bucket("10M-keys", batch))
    for sharing in "a key each", "10k keys each", "one denied key":
        row = f"processes/{TOKEN_BUCKET.name}, {sharing}"
        yield _at_least(1.8, f"2 processes, {sharing}: times the checks", f"{row}/1", f"{row}/2")

    rows = "|".join(algorithm.name for algorithm in ALGORITHMS if not algorithm.entries)
    yield _at_most(34, "bytes for a key, at the worst size", f"memory/{rows}")
    yield _at_most(16, "bytes for a log's entry, at the worst size", "memory/a log's entry")


def _attack_targets() -> Iterator[Target]:
    admitted, denied = _bucket("10k-keys"), _bucket("10k-keys", "denied")
    yield _at_most(1.1, "10k keys: denial ÷ admission", denied, admitted)
    new, known = (f"calls/{row}/10k keys" for row in ("new key that evicts", "12-byte key"))
    yield _at_most(3, "10k keys: new key that evicts ÷ known key", new, known)
    many, few = (f"permits/take and release, {row}/ns" for row in ("1000 others held", "limit 4"))
    yield _at_most(2, "a permit: 1,000 held ÷ a limit of 4 with none held", many, few)
    for shape in "literal", "placeholder":
        last, only = (f"routes/{row}/{shape}" for row in ("last of 1,000", "only route"))
        yield _at_most(2, f"last of 1,000 {shape} routes ÷ the only route", last, only)
    for keys in "1 key", "10k keys":
        together, singly = (f"calls/{row}/{keys}" for row in ("check_all of 3", "3 checks"))
        yield _at_most(1.2, f"{keys}: check_all of 3 ÷ 3 checks", together, singly)
    for group, column in product(["1-key", "10k-keys", "1M-keys"], ["verdict", "denied"]):
        case = f"{group.replace('-', ' ')}: mutex table ÷ ratemap, {column}"
        yield _at_least(1.3, case, f"{group}/mutex/{column}", _bucket(group, column))


def _record_targets() -> Iterator[Target]:
    for call, keys in product(["check", "request"], ["1 key", "10k keys"]):
        bare, ordinary, banned = (
            f"records/{row}/{call}, {keys}" for row in ("no records", "ordinary key", "banned")
        )
        yield _at_most(1.15, f"{call}, {keys}: with 200k records ÷ with none", ordinary, bare)
        yield _at_most(1, f"{call}, {keys}: banned ÷ admitted", banned, ordinary)
    yield _at_most(256, "bytes for a record, at the worst size", "memory/a record")
    yield _at_most(20, "save ÷ a plain copy", _bucket("save", "save"), _bucket("save", "copy"))


def _site_targets() -> Iterator[Target]:
    for clients in "1 client", "10k clients":
        for who in "a browser", "a crawler":
            three, one = (
                f"site/{row}/{clients}" for row in (f"three routes, {who}", "one plain route")
            )
            yield _at_most(2, f"{clients}: three routes ÷ one, for {who}", three, one)
        many, few = (
            f"site/{row}/{clients}" for row in ("100k exempt networks", "1 exempt network")
        )
        yield _at_most(1.2, f"{clients}: 100k exempt networks ÷ one", many, few)


def _cluster_targets() -> Iterator[Target]:
    """With 4 hosts. The worst algorithm and shape counts."""
    without_overdraft = "|".join(f"*4 hosts, {shape}" for shape in SHAPES)
    for suffix, rows in ("", without_overdraft), (", with overdraft", "*overdraft*"):
        case, figures = f"cluster, 3 × the limit{suffix}", f"cluster-overload/{rows}"
        yield _at_most(0, f"{case}: tokens over the bound", f"{figures}/over bound")
        yield _at_least(97, f"{case}: % of the quota", f"{figures}/% of quota")
        case = f"cluster, half the limit{suffix}: % denied"
        yield _at_most(0.1, case, f"cluster-half-load/{rows}/% denied")

    for bound, row in (10, "hot key, lease = auto"), (50, "hot key, lease = 50"):
        case = f"cluster, {row}: Redis calls in 1,000 checks"
        yield _at_most(bound, case, f"cluster-calls/{row}*/calls in 1k checks")
    for algorithm, usage in product(LEASED, ["verdict", "decision"]):
        leased, host = (f"cluster-cost/{algorithm}, {how}/{usage}" for how in ("leased", "host"))
        yield _at_most(1.5, f"cluster, {algorithm}: leased ÷ host {usage}", leased, host)

    case = "cluster, in a fault"
    yield _at_most(1, f"{case}: longest check ÷ timeout", "cluster-faults/*/longest ÷ timeout")
    yield _at_most(0, f"{case}: hosts not recovered", "cluster-faults/*/hosts not recovered")


def _server_targets() -> Iterator[Target]:
    for bound, keys in (1.3, "1-key"), (3, "10k-keys"), (3, "1M-keys"):
        ours, theirs = (f"nginx-{keys}/{row}/limit" for row in ("ratemap", "limit_req"))
        case = f"in nginx, {keys.replace('-', ' ')}: limit_req ÷ ratemap"
        yield _at_least(bound, case, theirs, ours)
    full, bare = (f"nginx-1-key/{row}/limit" for row in ("ratemap with headers", "ratemap"))
    yield replace(_at_most(0.7, "in nginx: five headers ÷ the check", full, bare), is_excess=True)
    for keys in "1 key", "10k keys":
        case = f"in Python, {keys}: times faster than limits"
        yield _at_least(10, case, f"python/limits*/{keys}", f"python/ratemap, token-bucket/{keys}")
    yield _at_least(1, "replay: millions of lines a second", "replay/*/ratemap")


def _fair_share_targets() -> Iterator[Target]:
    case, pool = "fair share", "nginx-pool/fair-share"
    yield _at_least(7, f"{case}: workers busy for one tenant", f"{pool}, reserve 1/busy, one alone")
    yield _at_least(99, f"{case}: % of light requests served", f"{pool}/served %")
    yield _at_most(2, f"{case}: light p99 ÷ when idle", f"{pool}/p99 ms", f"{pool}/idle p99 ms")
    yield _at_most(1.2, f"{case}: 3 floods, most ÷ least time", f"{pool}/most ÷ least time")
    yield _at_most(10, f"{case}: weights 3 and 1, % off", "nginx-weights/*/% off")
    for usage in "verdict", "decision":
        rate, bucket = f"fair-share/rate/{usage}", _bucket("fair-share", usage)
        yield _at_most(2.5, f"{case}, 10k keys: a rate's {usage} ÷ a bucket's", rate, bucket)


def _store_targets() -> Iterator[Target]:
    for row, (bound, peer) in product(STORE_ROWS, [(1, "memory"), (10, "Redis")]):
        case = f"{row}: times faster than with {peer}"
        yield _at_least(bound, case, f"stores/{row}/{peer}", f"stores/{row}/ratemap")


def _gateway_targets() -> Iterator[Target]:
    stick = "haproxy/stick table/1,000 requests a second"
    for row in "converter", "request action":
        case = f"HAProxy, requests a second: {row} ÷ stick table"
        yield _at_least(0.9, case, f"haproxy/{row}/1,000 requests a second", stick)
    case = "OpenResty: a leaky bucket on a shared dictionary ÷ ratemap"
    yield _at_least(3, case, "openresty/shared dictionary/ns", "openresty/ratemap/ns")
    yield _at_least(
        1, "gRPC checks a second ÷ pipelined Redis's", "envoy/Redis*/ns", "envoy/gRPC/ns"
    )


TARGETS = [*_targets(), *_attack_targets(), *_record_targets(), *_site_targets()]
TARGETS += [*_server_targets(), *_fair_share_targets(), *_store_targets()]
TARGETS += [*_gateway_targets(), *_cluster_targets()]


def outcomes(results: Results) -> list[Outcome]:
    return [target.evaluate(results) for target in TARGETS]
