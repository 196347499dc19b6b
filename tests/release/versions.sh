#!/usr/bin/env bash
# Usage: versions.sh VERSION HEADER CHANGELOG
# Checks that the header and the Debian changelog have the version that Meson builds.
set -euo pipefail

diff <(echo "${1%.*}") <(grep -oP '^#define RATEMAP_VERSION_M\w+ \K\d+' "$2" | paste -s -d .)
diff <(echo "$1") <(grep -oP -m 1 '^ratemap \(\K[^)]+' "$3")
