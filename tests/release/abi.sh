#!/usr/bin/env bash
# Usage: abi.sh write|check LIBRARY FOLDER
# Describes a release's ABI in FOLDER, or requires that the library has only added to it.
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

# Programs have these compiled in, and they leave no trace in the library.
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

# abidiff is told to let some structs grow, and then overlooks much else in them. So each field of
# each struct is also listed, as NAME.FIELD BIT-OFFSET TYPE.
fields() {
    python3 -B "$here/abi_fields.py" "$1"
}

# keeps OLD-DESCRIPTION OLD-CONSTANTS
keeps() {
    abidiff --no-added-syms --suppressions "$here/growth.abignore" "$1" "$scratch/now.abi" || return
    fields "$1" >"$scratch/fields" || return
    ! cat "$scratch/fields" "$2" | grep -vxFf "$scratch/now.txt" | sed 's/^/lost: /' | grep .
}

# notices SED-SCRIPT: if the release had differed in this way, the check would fail.
notices() {
    sed "$1" "$folder/libratemap.abi" >"$scratch/other.abi"
    sed "$1" "$folder/constants.txt" >"$scratch/other.txt"
    if keeps "$scratch/other.abi" "$scratch/other.txt" >/dev/null; then
        echo "the check overlooks $1" >&2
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
keeps "$folder/libratemap.abi" "$folder/constants.txt"

notices 's/ratemap_reset/ratemap_forget/g'
notices "s/name='double' size-in-bits='64'/name='float' size-in-bits='32'/"
notices "s/name='ratemap_decision' size-in-bits='1024'/name='ratemap_decision' size-in-bits='960'/"
notices "s/name='would_deny'/name='spared'/"
notices 's/RATEMAP_NOWAIT 2/RATEMAP_NOWAIT 4/'
