#!/usr/bin/env bash
# Usage: versions.sh VERSION HEADER CHANGELOG PACKAGE-JSON
# Checks that the header, the Debian changelog and the npm package have the version that Meson builds.
set -euo pipefail

diff <(echo "${1%.*}") <(grep -oP '^#define RATEMAP_VERSION_M\w+ \K\d+' "$2" | paste -s -d .)
diff <(echo "$1") <(grep -oP -m 1 '^ratemap \(\K[^)]+' "$3")
diff <(echo "$1") <(grep -oP '^  "version": "\K[^"]+' "$4")
