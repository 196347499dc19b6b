#!/usr/bin/env bash
# Usage: abi.sh write|check LIBRARY FOLDER
# `write` saves the library's ABI in FOLDER. `check` requires that the library only adds to it.
set -euo pipefail
task=$1 library=$2 folder=$3
here=$(dirname "${BASH_SOURCE[0]}")
include=$here/../../include
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

describe() {
    abidw --headers-dir "$include" --drop-private-types --exported-interfaces-only \
        --no-architecture --no-corpus-path --no-comp-dir-path --short-locs --no-elf-needed \
        --no-parameter-names --type-id-style hash "$library"
}

# Constants are compiled into programs, so abidw cannot find them in the library.
constants() {
    {
        echo '#include <ratemap.h>'
        echo '#include <stdio.h>'
        echo 'int main(void) {'
        grep -oP '#define \KRATEMAP_\w+(?= +[(\d])|\bRATEMAP_\w+(?= = )' "$include/ratemap.h" |
            grep -v '^RATEMAP_VERSION_' | sed 's/.*/printf("& %lld\\n", (long long)&);/'
        echo '}'
    } | cc -I "$include" -x c -o "$scratch/constants" -
    "$scratch/constants" | LC_ALL=C sort
}

# When abidiff lets a struct grow, it also misses other changes to that struct. So each field of
# each struct is compared separately, as NAME.FIELD BIT-OFFSET TYPE.
fields() {
    python3 -B "$here/abi_fields.py" "$1"
}

# is_compatible OLD-DESCRIPTION OLD-CONSTANTS
is_compatible() {
    abidiff --no-added-syms --suppressions "$here/growth.abignore" "$1" "$scratch/now.abi" || return
    fields "$1" >"$scratch/fields" || return
    ! cat "$scratch/fields" "$2" | grep -vxFf "$scratch/now.txt" | sed 's/^/lost: /' | grep .
}

# must_detect SED-SCRIPT: tests the check itself, which must fail on a baseline edited this way.
must_detect() {
    sed "$1" "$folder/libratemap.abi" >"$scratch/other.abi"
    sed "$1" "$folder/constants.txt" >"$scratch/other.txt"
    if is_compatible "$scratch/other.abi" "$scratch/other.txt" >/dev/null; then
        echo "the check does not detect $1" >&2
        exit 1
    fi
}

if [[ $task == write ]]; then
    describe >"$folder/libratemap.abi"
    constants >"$folder/constants.txt"
    exit
fi

describe >"$scratch/now.abi"
{
    fields "$scratch/now.abi"
    constants
} >"$scratch/now.txt"
is_compatible "$folder/libratemap.abi" "$folder/constants.txt"

must_detect 's/ratemap_reset/ratemap_forget/g'
must_detect "s/name='double' size-in-bits='64'/name='float' size-in-bits='32'/"
must_detect "s/name='ratemap_decision' size-in-bits='1024'/name='ratemap_decision' size-in-bits='960'/"
must_detect "s/name='would_deny'/name='spared'/"
must_detect 's/RATEMAP_NOWAIT 2/RATEMAP_NOWAIT 4/'
