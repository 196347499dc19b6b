#!/usr/bin/env bash
# Both libraries export exactly what the header declares, and import nothing that they must not.
set -euo pipefail
header=$1 shared=$2 static=$3

declared=$(grep -oP '^RATEMAP_API .*?\Kratemap_\w+(?=\()' "$header" | sort)

# A symbol without a version keeps no "@@", and so shows as a difference.
diff <(echo "$declared") <(nm -D --defined-only "$shared" |
    awk '$2 != "A" { if (sub(/@@RATEMAP_.*/, "", $3)) print $3; else print $3 " (no version)" }' | sort)
diff <(echo "$declared") <(nm -g --defined-only "$static" | awk 'NF == 3 { print $3 }' | sort)

if nm -D --undefined-only "$shared" |
    grep -E ' (__atomic_|__sync_|(v?printf|__v?printf_chk|puts|putchar|perror|stdout|stderr|_?exit|abort|signal|sigaction)@)'; then
    echo "the library must not import those" >&2
    exit 1
fi

# lib/base/read_file.h gives the reason.
if nm -D --undefined-only "$shared" |
    grep -E ' (f(d|re|mem)?open(64)?|fopencookie|open_memstream|popen|tmpfile(64)?)(@|$)'; then
    echo "the library must not open a stdio stream" >&2
    exit 1
fi

dynamic=$(readelf -d "$shared")
[[ $dynamic == *NODELETE* ]] || { echo "the library could be unloaded" >&2; exit 1; }
[[ $dynamic != *jemalloc* ]] || { echo "the library links jemalloc" >&2; exit 1; }
