"""The group that times checks beside overrides and bans.

A `check` is ratemap_check. A `request` is ratemap_route_match and ratemap_route_check, with one
IPv4 client for each key. subjects/records.c generates the blocklist.
"""

from dataclasses import replace

from .case import Group
from .jobs import TOKEN_BUCKET
from .runner import Job, Timing

RECORDS = 10**5
ROUTE = "[route all]\nmatch = /*\napply = bench by ip\n"


def _loaded(job: Job, own_record: str = "") -> Job:
    policy = job.policy.replace("[ratemap]", f"[ratemap]\nmax_records = {2 * RECORDS + job.keys}")
    job = replace(job, policy=policy, records=RECORDS, own_record=own_record)
    return replace(job, fill=0, denied=own_record == "ban") if own_record else job


def group() -> Group:
    timing, cases = Timing(usage="decision", milliseconds=5), []
    for size, keys in ("1 key", 1), ("10k keys", 10**4):
        check = TOKEN_BUCKET.admitted(keys)
        request = replace(check, subject="requests", fill=0, policy=ROUTE + check.policy)
        for column, job in (f"check, {size}", check), (f"request, {size}", request):
            cases.append(timing.case("no records", column, job))
            cases.append(timing.case("ordinary key", column, _loaded(job)))
            cases.append(timing.case("banned", column, _loaded(job, "ban")))
        overridden = _loaded(check, "200000/s" if keys == 1 else "8/h")
        cases.append(timing.case("override", f"check, {size}", overridden))
    caption = "ns for each decision, with 100k overrides and 100k banned networks or with none"
    return Group("records", caption, cases, rounds=50, starts=5)
