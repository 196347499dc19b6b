#!/bin/bash
# Usage: configure.sh SOURCE COPY
# Runs nginx's configure in a copy of its source, to generate the headers that the module needs.
set -euo pipefail
source=$1 copy=$2

if [[ ! -f $source/configure || ! -f $source/src/core/nginx.h ]]; then
    echo "$source contains no nginx source; install nginx-dev, or set -Dnginx_source" >&2
    exit 1
fi

NGX_CONF_FLAGS=(--with-compat)
if [[ -f $source/conf_flags ]]; then
    # shellcheck source=/dev/null
    . "$source/conf_flags"
fi

stamp=$(cat "$0" "$source"/src/*/*.h - <<<"${NGX_CONF_FLAGS[*]}" | cksum)
[[ ! -f $copy/stamp || $(<"$copy/stamp") != "$stamp" ]] || exit 0

# Leave out TLS, which needs OpenSSL's headers. With --with-compat, that changes no struct layout.
flags=()
for flag in "${NGX_CONF_FLAGS[@]}"; do
    [[ $flag == --with-http_ssl_module && " ${NGX_CONF_FLAGS[*]} " == *" --with-compat "* ]] ||
        flags+=("$flag")
done

rm -rf "$copy"
mkdir -p "$copy"
cp -RL "$source"/{auto,configure,src} "$copy"
cd "$copy"
if ! sh configure "${flags[@]}" >configure.log 2>&1; then
    tail -n 8 configure.log >&2
    exit 1
fi
echo "$stamp" >stamp
