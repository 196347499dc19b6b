"""Sends 50 parallel requests at a limit of 10 to a server with 4 workers.

usage: demo.py PATH/TO/ratemap
"""

import http.client
import json
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from threading import Barrier

WORKERS = 4
REQUESTS = 50
LIMIT = 10
PATH = "/check/login?key=alice"
POLICY = f"[policy login]\nalgorithm = sliding-log\nlimit = {LIMIT}/15m\n"


def send_together(port: int) -> list[http.client.HTTPResponse]:
    ready = Barrier(REQUESTS, timeout=30)

    def send(_: int) -> http.client.HTTPResponse:
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            connection.connect()
            ready.wait()
            connection.request("GET", PATH)
            response = connection.getresponse()
            response.read()
            return response

    with ThreadPoolExecutor(REQUESTS) as pool:
        return list(pool.map(send, range(REQUESTS)))


def ask_a_server(ratemap: str, config: Path) -> list[http.client.HTTPResponse]:
    command = [ratemap, "serve", "-c", str(config), "--json"]
    command += ["--listen", "127.0.0.1:0", "--workers", str(WORKERS)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            announcement = server.stdout.readline() if server.stdout else b""
            if not announcement:
                sys.exit("demo: the server did not start")
            listening = json.loads(announcement)
            print(f"Sending {REQUESTS} parallel requests to {listening['url']}{PATH}\n")
            return send_together(listening["port"])
        finally:
            server.terminate()


def show_tally(responses: list[http.client.HTTPResponse]) -> None:
    by_worker = Counter((one.headers["X-Ratemap-Worker"], one.status) for one in responses)
    workers = sorted({worker for worker, _ in by_worker})
    for worker in workers:
        print(
            f"  worker {worker}: {by_worker[worker, 200]:2} × 200, {by_worker[worker, 429]:2} × 429"
        )
    totals = Counter(one.status for one in responses)
    tally = " and ".join(f"{count} × {status}" for status, count in sorted(totals.items()))
    print(f"\n{tally} from {len(workers)} worker processes")
    if totals != Counter({200: LIMIT, 429: REQUESTS - LIMIT}):
        sys.exit(f"demo: exactly {LIMIT} should have been admitted")


def show_denial(denial: http.client.HTTPResponse) -> None:
    print(f"\nHTTP/1.1 {denial.status} {denial.reason}")
    for name, value in denial.getheaders():
        if "RateLimit" in name or name == "Retry-After":
            print(f"{name}: {value}")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(POLICY)
    with tempfile.TemporaryDirectory(prefix="ratemap-demo-") as folder:
        config = Path(folder, "demo.ini")
        config.write_text(f"[ratemap]\nregion = private\n\n{POLICY}")
        responses = ask_a_server(sys.argv[1], config)
    show_tally(responses)
    show_denial(next(one for one in responses if one.status == 429))


if __name__ == "__main__":
    main()
