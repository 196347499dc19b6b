"""Runs the examples of docs/how-to/brute-force.md, with one process per login attempt.

A process prints "ready" and waits for a line of input. If it reaches the password check, it prints
"checking" and waits again. All password checks therefore overlap, which is the worst case.
"""

import subprocess
import sys
from collections import Counter

from harness import BUILD, Case, program, runs
from pages import EXAMPLES

HEADING = "Charge first, refund on success"
BY_ADDRESS, BY_ACCOUNT = 10, 20

C_MAIN = r"""
#include <netdb.h>
#include <stdio.h>

static void pause_at(const char *point)
{
    puts(point);
    fflush(stdout);
    getchar();
}

bool password_is_right(const char *account, const char *password)
{
    pause_at("checking");
    return strcmp(account, "alice") == 0 && strcmp(password, "right") == 0;
}

int main(int count, char **arguments)
{
    struct addrinfo *client, numeric = {.ai_flags = AI_NUMERICHOST};
    ratemap_error error;
    ratemap *map = ratemap_open("login.ini", &error);

    if (count != 4 || !map || getaddrinfo(arguments[1], NULL, &numeric, &client) != 0)
        return 1;
    pause_at("ready");
    printf("%d\n", log_in(map, client->ai_addr, arguments[2], arguments[3]));
}
"""

PYTHON_ACCOUNTS = """
def password_is_right(account, password):
    input("checking\\n")
    return (account, password) == ("alice", "right")
"""

PYTHON_MAIN = """
import sys, login
input("ready\\n")
try:
    print(login.log_in(*sys.argv[1:]))
except login.ratemap.Error:
    print(503)
"""

PHP_MAIN = """
function password_is_right(string $account, string $password): bool {
    echo "checking\\n";
    fgets(STDIN);
    return [$account, $password] === ['alice', 'right'];
}
$_SERVER['REQUEST_METHOD'] = 'POST';
$_SERVER['REMOTE_ADDR'] = $argv[1];
(new Ratemap\\Limiter())->peek('login.address', 'opens the region');
echo "ready\\n";
fgets(STDIN);
try {
    echo log_in($argv[2], $argv[3]), "\\n";
} catch (Ratemap\\LimiterException) {
    echo "503\\n";
}
"""


class Attempts(Case):
    def run_parallel(self, attempts, when_ready=lambda: None):
        """Runs one process per argument list, all in parallel, and counts the results."""

        def read_lines(processes):
            return [process.stdout.readline().strip() for process in processes]

        def resume(processes):
            for process in processes:
                print(file=process.stdin, flush=True)

        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        processes = [self.start(*self.command, *attempt, **pipes) for attempt in attempts]
        self.assertEqual(set(read_lines(processes)), {"ready"})
        when_ready()
        resume(processes)
        lines = read_lines(processes)
        checking = [each for each, word in zip(processes, lines, strict=True) if word == "checking"]
        resume(checking)
        return Counter(
            [word for word in lines if word != "checking"]
            + [f"checked, {word}" for word in read_lines(checking)]
        )


class Login:
    """Tests that run for the example in each language."""

    @runs("how-to/brute-force.md", "Brute force protection", "ini")
    def setUp(self, policies):
        super().setUp()
        self.configure(policies, "login.ini")
        self.environment["RATEMAP_CONFIG"] = "login.ini"
        self.ratemap("apply")
        self.command = self.prepare()

    def test_parallel_guesses_from_one_address_stop_exactly_at_the_limit(self):
        guesses = [(f"2001:db8::{host}", f"user{host}", "wrong") for host in range(1, 17)]
        self.assertEqual(self.run_parallel(guesses), {"checked, 401": BY_ADDRESS, "429": 6})
        self.assertEqual(self.remaining("login.address", "2001:db8::/64"), 0)
        self.assertEqual(self.json_of("stats")["policies"]["login.account"]["allowed"], BY_ADDRESS)
        banned = self.json_of("peek", "login.address", "2001:db8::/64")
        self.assertEqual(banned["reason"], "banned")

    def test_parallel_guesses_at_one_account_stop_exactly_at_the_limit(self):
        spellings = "alice", "Alice", "ALICE"
        guesses = [(f"192.0.2.{host}", spellings[host % 3], "wrong") for host in range(26)]
        self.assertEqual(self.run_parallel(guesses), {"checked, 401": BY_ACCOUNT, "429": 6})
        self.assertEqual(self.run_parallel([("198.51.100.1", "alice", "right")]), {"429": 1})
        self.assertEqual(self.remaining("login.address", "198.51.100.1"), BY_ADDRESS)
        self.assertEqual(self.json_of("stats")["policies"]["login.account"]["denied_keys"], [])

    def test_a_successful_login_is_refunded_and_failures_stay_counted(self):
        self.assertEqual(
            self.run_parallel([("192.0.2.7", "alice", "wrong")] * 2), {"checked, 401": 2}
        )
        good = "::ffff:192.0.2.7", "Alice", "right"
        self.assertEqual(self.run_parallel([good] * 3), {"checked, 200": 3})
        self.assertEqual(self.remaining("login.address", "192.0.2.7"), BY_ADDRESS - 2)
        self.assertEqual(self.remaining("login.account", "alice"), BY_ACCOUNT - 2)

    def test_an_ipv4_mapped_address_is_charged_as_ipv4(self):
        self.run_parallel([("::ffff:192.0.2.7", "alice", "wrong")])
        self.assertEqual(self.remaining("login.address", "192.0.2.7"), BY_ADDRESS - 1)

    def test_an_empty_or_overlong_name_is_refused(self):
        attempts = [("192.0.2.7", "a" * length, "wrong") for length in (0, 254, 255, 5000)]
        self.assertEqual(self.run_parallel(attempts), {"400": 3, "checked, 401": 1})

    def test_no_password_is_checked_while_the_limiter_fails(self):
        outcome = self.run_parallel(
            [("192.0.2.7", "alice", "right")], lambda: self.ratemap("destroy")
        )
        self.assertEqual(outcome, {"503": 1})


class InC(Login, Attempts):
    def prepare(self):
        return [self.compile((EXAMPLES / "login.c").read_text() + C_MAIN)]


class InPython(Login, Attempts):
    @runs("how-to/brute-force.md", HEADING, "python")
    def prepare(self, example):
        self.write("login.py", example)
        self.write("accounts.py", PYTHON_ACCOUNTS)
        return [sys.executable, "-S", "-c", PYTHON_MAIN]


class InPhp(Login, Attempts):
    def prepare(self):
        self.write("main.php", (EXAMPLES / "php-login.php").read_text() + PHP_MAIN)
        settings = (
            f"extension={BUILD}/adapters/php/ratemap.so",
            f"ratemap.config={self.folder}/login.ini",
        )
        return [program("php"), "-n", *(f"-d{setting}" for setting in settings), "main.php"]


class InShell(Attempts):
    def use(self, line):
        self.configure("[policy login]\nalgorithm = sliding-log\nlimit = 3/h")
        self.ratemap("apply")
        script = f"""
            ratemap() {{ command ratemap "$@" >/dev/null; }}
            try_login() {{ echo checking; read -r; [[ $password = right ]]; }}
            user=$1 password=$2
            echo ready; read -r
            {line}
            echo $?
        """
        self.command = ["bash", "-c", script, "login"]

    @runs("reference/command-line.md", "In scripts", "sh")
    def test_the_script_counts_only_failures_and_lets_no_extra_guess_through(self, _, line):
        self.use(line)
        self.assertEqual(self.run_parallel([("-alice", "right")] * 3), {"checked, 0": 3})
        self.assertEqual(self.run_parallel([("-alice", "wrong")] * 8), {"checked, 1": 3, "1": 5})

    def test_peeking_first_lets_every_parallel_guess_through(self):
        self.use('ratemap peek login "$user" && { try_login || ratemap charge login "$user"; }')
        self.assertEqual(self.run_parallel([("alice", "wrong")] * 8), {"checked, 0": 8})


class Flood(Case):
    @runs("how-to/brute-force.md", "Brute force protection", "ini")
    def flood(self, when_full, guesses_per_name, policies):
        """Returns whether a locked account and a new one are admitted after a flood of names."""
        self.configure(policies.replace("50k", f"10\nwhen_full = {when_full}"))
        names = [f"name{n}" for n in range(3000) for _ in range(guesses_per_name)]
        events = "1 login.account alice\n" * BY_ACCOUNT
        events += "".join(f"2 login.account {name}\n" for name in [*names, "alice", "bob"])
        return [decision["allowed"] for decision in self.replay(events)[-2:]]

    def test_under_evict_only_a_flood_of_locked_names_unlocks_an_account(self):
        self.assertEqual(self.flood("evict", 1), [False, True])
        self.assertEqual(self.flood("evict", BY_ACCOUNT), [True, True])

    def test_under_deny_a_flood_unlocks_nothing_and_blocks_new_accounts(self):
        self.assertEqual(self.flood("deny", 1), [False, False])
        self.assertEqual(self.flood("deny", BY_ACCOUNT), [False, False])
