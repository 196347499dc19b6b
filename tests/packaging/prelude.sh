# shellcheck shell=bash
# The start of every script that a machine runs.

trap 'echo "failed with status $?: $BASH_COMMAND" >&2' ERR
umask 022

# A person does not type the next command before the server is up.
await_port() {
    for _ in {1..600}; do
        (: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null && return
        sleep 0.1
    done
    echo "nothing listens on port $1" >&2
    return 1
}

# prints COMMAND EXPECTED
prints() {
    eval "$1" >/tmp/printed
    tr -d '\r' </tmp/printed | diff -u --label expected --label "$1" <(printf %s "$2") -
}
