# shellcheck shell=bash
# Shell functions and settings that are prepended to every test script.

trap 'echo "failed with status $?: $BASH_COMMAND" >&2' ERR
umask 022

# Waits for a server to start, as a person would before typing the next command.
await_port() {
    for _ in {1..600}; do
        (: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null && return
        sleep 0.1
    done
    echo "nothing listens on port $1" >&2
    return 1
}

# prints COMMAND EXPECTED: fails unless the command's output is exactly EXPECTED.
prints() {
    eval "$1" >/tmp/printed
    tr -d '\r' </tmp/printed | diff -u --label expected --label "$1" <(printf %s "$2") -
}
