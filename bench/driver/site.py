"""The group that times whole requests under a site's routes."""

from .case import Group
from .jobs import ROOM_FOR_FEW_KEYS, TOKEN_BUCKET, policy_text
from .runner import Job, Timing

LIST_PATH = "/proc/self/fd/100"  # LIST_FD in subjects/site.c
BROWSER = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) "
    "Chrome/131.0.0.0 Safari/537.36"
)
CRAWLER = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"

PLAIN = "[route all]\nmatch = /*\napply = bench by ip\n"
EXEMPT = f"{PLAIN}exempt = file:{LIST_PATH}\n"

# The policy named "bench" is the last one that the request needs.
THREE = f"""[route scanners]
match = /*
apply = {{scanners}} by ip
charge_on = 404 410
continue = true
[route login]
host = shop.example, *.shop.example
match = POST /wp-login.php
apply = login.address by ip, login.account by host+lower(form:log)
refund_on = 302
[route crawlers]
match = /*
user_agent = *bot*, *spider*
exempt = file:{LIST_PATH}
apply = {{crawlers}} by ip/24
"""


def _job(clients: int, routes: str, user_agent: str = BROWSER, networks: int = 1) -> Job:
    limit = TOKEN_BUCKET.one_key if clients == 1 else TOKEN_BUCKET.many_keys
    settings = f"{limit}\nkeys = {max(clients, ROOM_FOR_FEW_KEYS)}"
    names = "other", "login.address", "login.account"
    policies = "".join(f"[policy {name}]\n{settings}\n" for name in names)
    return Job(
        "site",
        clients,
        fill=0,
        policy=routes + policies + policy_text(limit),
        room=ROOM_FOR_FEW_KEYS,
        records=networks,
        user_agent=user_agent,
        resource="/products/42",
    )


def group() -> Group:
    timing, cases = Timing(usage="decision", milliseconds=5), []
    for column, clients in ("1 client", 1), ("10k clients", 10**4):
        jobs = {
            "one plain route": _job(clients, PLAIN),
            "three routes, a browser": _job(
                clients, THREE.format(scanners="bench", crawlers="other")
            ),
            "three routes, a crawler": _job(
                clients, THREE.format(scanners="other", crawlers="bench"), CRAWLER
            ),
            "1 exempt network": _job(clients, EXEMPT),
            "100k exempt networks": _job(clients, EXEMPT, networks=10**5),
        }
        cases += [timing.case(row, column, job) for row, job in jobs.items()]
    caption = "ns for a whole GET request in the worker layer, with its response"
    return Group("site", caption, cases, rounds=50, starts=5)
