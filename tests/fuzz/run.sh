#!/usr/bin/env bash
# usage: run.sh DIRECTORY LIBFUZZER-OPTION...
# Runs each target built in DIRECTORY. The corpus and any failing input are saved there.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cd "$1"
shift

# With this much instrumented code, the entropic schedule would take most of the time.
for source in "$here"/*.c; do
    name=$(basename "$source" .c)
    seeds=()
    [[ -d $here/seeds/$name ]] && seeds=("$here/seeds/$name")
    mkdir -p "corpus/$name"
    if ! UBSAN_OPTIONS=halt_on_error=1 "./$name" -dict="$here/words.dict" -max_len=1024 -timeout=30 \
        -close_fd_mask=2 -entropic=0 "$@" "corpus/$name" "${seeds[@]}" 2>"$name.log"; then
        tail -n 60 "$name.log"
        echo "$name failed; the input is in $PWD" >&2
        exit 1
    fi
    echo "$name: $(tail -n 1 "$name.log")"
done
