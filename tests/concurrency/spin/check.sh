#!/usr/bin/env bash
# usage: check.sh [MODEL...]
# Verifies each model exhaustively. Then it inserts each bug that the model's "Mutations:" line
# names, and requires Spin to find it.
set -euo pipefail
models=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# search MODEL [MUTATION]
search() {
    spin "-DMUTATE_${2:-NOTHING}" -a "$1"
    cc -O1 -w -DSAFETY -DCOLLAPSE -DMEMLIM=4096 -o pan pan.c
    ./pan -n -w24 >report
}

fail() {
    grep -v '^Depth' report
    echo "$*" >&2
    exit 1
}

(($#)) || set -- insert log migrate
for name; do
    model=$models/$name.pml
    search "$model"
    if ! grep -q 'errors: 0' report || grep -qi 'not completed\|too small\|out of memory' report; then
        fail "$name: the model is wrong, or its search did not finish"
    fi
    awk -v name="$name" '/states, stored/ { print name ": no fault in " $1 " states" }' report

    read -ra mutations < <(sed -n 's/^ \* Mutations://p' "$model")
    for mutation in "${mutations[@]}"; do
        search "$model" "$mutation"
        grep -q '^pan:1: assertion violated' report || fail "$name: $mutation was not found"
        echo "  found $mutation"
    done
done
