# shellcheck shell=bash disable=SC2034
# The dependencies of the tasks of tools/dev, and functions that install them.

# Each is DEBIAN-PACKAGE:PROBE, where the probe is a program, a path, a library or NAME.pc.
build_needs=(
    build-essential:cc meson:meson ninja-build:ninja pkgconf:pkg-config python3:python3
    liburcu-dev:liburcu-bp.pc libxxhash-dev:libxxhash.pc libjemalloc-dev:jemalloc.pc
    libevent-dev:libevent.pc libjson-c-dev:json-c.pc libncurses-dev:ncursesw.pc
    libhiredis-dev:hiredis.pc libmd-dev:libmd.pc libssl-dev:openssl.pc zlib1g-dev:zlib.pc
    libcjson-dev:libcjson.pc libnghttp2-dev:libnghttp2.pc libprotobuf-c-dev:libprotobuf-c.pc
    protobuf-c-compiler:protoc-c
)
test_needs=(
    "${build_needs[@]}" g++:c++ libcriterion-dev:criterion.pc openssl:openssl
    abigail-tools:abidiff scdoc:scdoc man-db:lexgrog zsh:zsh fish:fish
    bash-completion:/usr/share/bash-completion/bash_completion tzdata:/usr/share/zoneinfo/tzdata.zi
)
clang_needs=("${test_needs[@]}" clang:clang libclang-rt-dev:clang-runtime)
arm64_needs=(
    "${build_needs[@]}" gcc-aarch64-linux-gnu:aarch64-linux-gnu-gcc
    libc6-dev-arm64-cross:/usr/aarch64-linux-gnu/include/stdio.h qemu-user:qemu-aarch64
)
# What redis-server links to, besides jemalloc.
redis_server_needs=(
    libatomic1:libatomic.so.1 liblzf1:liblzf.so.1 libssl3:libssl.so.3 libsystemd0:libsystemd.so.0
)
# The last two are what nginx links to.
peer_needs=(g++:c++ libpcre2-8-0:libpcre2-8.so.0 libssl3:libssl.so.3)
binding_needs=(nodejs:node libnode-dev:/usr/include/node/node_api.h ruby:ruby ruby-dev:ruby.pc)
lua_needs=(liblua5.3-dev:lua5.3.pc libluajit2-5.1-dev:luajit.pc)
# The last three are what HAProxy and nginx's Lua module link to, besides Lua and OpenSSL.
gateway_needs=(
    "${lua_needs[@]}" wrk:wrk nghttp2-client:h2load
    libopentracing-c-wrapper0:libopentracing-c-wrapper.so.0 libpcre3:libpcre.so.3
    libsystemd0:libsystemd.so.0
)
adapter_needs=(
    "${build_needs[@]}" libpcre2-dev:libpcre2-8.pc apache2-dev:apxs php-dev:php-config
    python3-dev:python3.pc "${binding_needs[@]}" "${lua_needs[@]}"
)
debian_gems=/usr/share/rubygems-integration/all/gems
debian_python=/usr/lib/python3/dist-packages
# The limiters that have a ratemap store, and their own stores.
store_needs=(
    python3-limits:"$debian_python/limits" python3-flask-limiter:"$debian_python/flask_limiter"
    python3-djangorestframework:"$debian_python/rest_framework" python3-redis:"$debian_python/redis"
    ruby-rack-attack:"$debian_gems/rack-attack-*" ruby-redis:"$debian_gems/redis-*"
    ruby-activesupport:"$debian_gems/activesupport-*"
)
# The last three are what php-fpm links to, besides what php-cli does.
server_needs=(
    "${adapter_needs[@]}" apache2-bin:/usr/sbin/apache2 curl:curl openssl:openssl php-cli:php
    gunicorn:/usr/bin/gunicorn uvicorn:/usr/bin/uvicorn python3-pip:"$debian_python/pip"
    python3-venv:/usr/lib/python3.11/ensurepip python3-mesonpy:"$debian_python/mesonpy"
    "${store_needs[@]}" mypy:mypy puma:puma unicorn:unicorn
    "${gateway_needs[@]}" lua5.3:lua5.3 luajit2:luajit lua-unit:/usr/share/lua/5.3/luaunit.lua
    protobuf-compiler:protoc libprotobuf-dev:protobuf.pc python3-h2:"$debian_python/h2"
    python3-grpcio:"$debian_python/grpc" python3-protobuf:"$debian_python/google/protobuf"
    python3-flask:"$debian_python/flask" python3-django:"$debian_python/django"
    python3-fastapi:"$debian_python/fastapi" python3-trio:"$debian_python/trio"
    libacl1:libacl.so.1 libapparmor1:libapparmor.so.1 libsystemd0:libsystemd.so.0
)
bare_debian_needs=(debootstrap:debootstrap git:git iproute2:ip python3:python3)
lint_needs=(
    "${test_needs[@]}" "${adapter_needs[@]}" clang:clang clang-format:clang-format
    clang-tidy:clang-tidy mypy:mypy shellcheck:shellcheck rubocop:rubocop lua-check:luacheck
)

die() {
    echo "tools/dev: $*" >&2
    exit 2
}

is_present() {
    case $1 in
    *.pc) pkg-config --exists "${1%.pc}" 2>/dev/null ;;
    *.so.*) [[ $(/sbin/ldconfig -p) == *"$1 "* ]] ;;
    /*) compgen -G "$1" >/dev/null ;;
    clang-runtime) [[ -e $(clang -print-resource-dir 2>/dev/null)/include/sanitizer/tsan_interface.h ]] &&
        compgen -G "$(clang -print-runtime-dir)/libclang_rt.fuzzer*" >/dev/null ;;
    cc) cc -E -include stdio.h -x c /dev/null >/dev/null 2>&1 ;;
    *) command -v "$1" >/dev/null ;;
    esac
}

is_debian() {
    grep -qsx 'ID=debian' /etc/os-release
}

apt_as_root() {
    local as_root=()
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "as root, run: apt-get $*"
        as_root=(sudo)
    fi
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@" >/dev/null
}

need() {
    local entry missing=()
    for entry; do
        is_present "${entry#*:}" || [[ " ${missing[*]} " == *" ${entry%%:*} "* ]] ||
            missing+=("${entry%%:*}")
    done
    ((${#missing[@]})) || return 0

    is_debian || die "install your system's equivalents of these Debian packages: ${missing[*]}"
    ((EUID == 0)) || command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
    echo "tools/dev: installing ${missing[*]}"
    apt_as_root update
    apt_as_root install -y --no-install-recommends "${missing[@]}"
}

# unpack_files NAME PACKAGE:PATH...
# Installing these packages would start a server, so only the given paths are unpacked.
unpack_files() {
    local directory=build/$1 entry
    echo "tools/dev: unpacking $1 in $directory"
    shift
    mkdir -p "$directory"
    for entry; do
        (
            cd "$directory"
            apt-get -qq download "${entry%%:*}" 2>/dev/null || {
                apt_as_root update
                apt-get -qq download "${entry%%:*}"
            }
            dpkg-deb --fsys-tarfile ./*.deb | tar -x ".${entry#*:}" && rm ./*.deb
        ) || return
    done
}

# unpack PROGRAM PACKAGE:PATH...
# On systems other than Debian, the program must already be on PATH.
unpack() {
    PATH=$PATH:$PWD/build/$1/usr/bin:$PWD/build/$1/usr/sbin
    command -v "$1" >/dev/null || ! is_debian || unpack_files "$@"
}

# Sets nginx_dev, the folder that nginx-dev is unpacked in or nothing, and nginx_options.
need_nginx_source() {
    local source=/usr/share/nginx/src
    nginx_dev=
    if [[ ! -e $source/configure ]]; then
        is_debian || die "the nginx module needs nginx's source in $source"
        nginx_dev=$PWD/build/nginx-dev
        [[ -e $nginx_dev/usr/bin/dh_nginx ]] || unpack_files nginx-dev nginx-dev:/usr || return
    fi
    nginx_options=(-Dnginx=enabled -Dnginx_source="$nginx_dev$source")
}

# Sets adapter_options, the Meson options that build every adapter.
need_adapter_options() {
    need_nginx_source
    adapter_options=("${nginx_options[@]}" -Dapache=enabled -Dphp=enabled -Dpython=enabled
        -Dnode=enabled -Druby=enabled -Dlua=enabled)
}

# It is the same version as Debian's, so it loads the module that was built for that.
need_current_python() {
    from_conda_forge python-servers lib/python3.11/site-packages/rest_framework python=3.11 \
        gunicorn uvicorn httptools websockets flask django fastapi hypercorn trio limits \
        flask-limiter djangorestframework redis-py
}

need_gateways() {
    need "${gateway_needs[@]}"
    unpack haproxy haproxy:/usr/sbin/haproxy
    [[ -e build/nginx-lua/usr/share/lua/5.1/resty/lrucache.lua ]] || ! is_debian ||
        unpack_files nginx-lua libnginx-mod-http-lua:/usr/lib libnginx-mod-http-ndk:/usr/lib \
            lua-resty-core:/usr/share lua-resty-lrucache:/usr/share
}

need_servers() {
    need "${server_needs[@]}"
    need_redis_server
    unpack nginx nginx:/usr/sbin/nginx
    unpack php-fpm8.2 php8.2-fpm:/usr/sbin/php-fpm8.2
    # Installing this would switch the system's Apache to prefork.
    local mod_php=/usr/lib/apache2/modules/libphp8.2.so
    [[ -e build/mod-php$mod_php ]] || ! is_debian ||
        unpack_files mod-php "libapache2-mod-php8.2:$mod_php"
    unpack caddy caddy:/usr/bin/caddy
    need_gateways
    from_conda_forge gateways bin/traefik traefik grpcurl
    need_current_python
    from_conda_forge ruby bin/ruby ruby
    need_node_packages
    from_conda_forge python-freethreading bin/python3 python-freethreading
    need_adapter_options
}

# Installs the current Node.js in build/node, with the packages that the tests and the linters use.
need_node_packages() {
    local lock=tests/adapters/node/package-lock.json
    from_conda_forge node bin/node nodejs
    cmp -s "$lock" build/node/installed.json && return 0
    echo "tools/dev: installing the npm packages of tests/adapters/node in build/node"
    cp "$lock" "${lock%-lock.json}.json" build/node
    (cd build/node && PATH=$PWD/bin:$PATH npm ci --ignore-scripts --no-audit --no-fund --loglevel=error)
    cp "$lock" build/node/installed.json
}

package_profile=pkg.ratemap.unpacked-nginx

need_package_tools() {
    command -v apt-get >/dev/null || die "packages are built on Debian; elsewhere, see docs/getting-started/install.md"
    if ! dpkg-checkbuilddeps -P "$package_profile" 2>/dev/null; then
        echo "tools/dev: installing the Build-Depends of debian/control"
        apt_as_root update
        apt_as_root build-dep -y --no-install-recommends -P "$package_profile" ./
    fi
    need_nginx_source
}

# Creates a minimal Debian 12 in build/debian.
need_bare_debian() {
    local log
    ((EUID == 0)) || die "the packaging tests mount file systems; run them as root"
    need "${bare_debian_needs[@]}"
    [[ -e build/debian/etc/apt/sources.list && ! -e build/debian/debootstrap ]] && return 0
    echo "tools/dev: creating a bare Debian in build/debian"
    rm -rf build/debian
    mkdir -p build
    log=$(unshare --mount debootstrap --variant=minbase bookworm build/debian 2>&1) || die "$log"
}

need_redis_server() {
    command -v redis-server >/dev/null || need "${redis_server_needs[@]}"
    unpack redis-server redis-tools:/usr/bin/redis-check-rdb redis-server:/usr/bin/redis-server
}

need_test_servers() {
    unpack promtool prometheus:/usr/bin/promtool
    need_redis_server
}

# from_conda_forge NAME FILE PACKAGE...
# Installs the packages in build/NAME, unless FILE is already there.
from_conda_forge() {
    [[ -e build/$1/$2 ]] && return 0
    command -v micromamba >/dev/null || die "cannot install ${*:3}: micromamba is not on PATH"
    echo "tools/dev: installing ${*:3} in build/$1"
    micromamba create --quiet --yes --prefix "$PWD/build/$1" --channel conda-forge "${@:3}"
}

# The benchmark skips a peer that is absent, so none of this has to succeed.
find_peers() {
    (need "${peer_needs[@]}") || true
    (need gunicorn:/usr/bin/gunicorn) || true
    unpack nginx nginx:/usr/sbin/nginx || true
    if (need "${redis_server_needs[@]}"); then
        need_redis_server || true
    fi
    if [[ ! -e build/folly/lib/libfolly.so ]] && command -v micromamba >/dev/null; then
        echo "tools/dev: installing folly in build/folly"
        micromamba create --quiet --yes --prefix "$PWD/build/folly" --channel conda-forge folly ||
            true
    fi
}

# Installing these would add an architecture to the whole system, so they are only unpacked.
need_arm64_libraries() {
    local root=$PWD/build/arm64-root package
    local packages=(liburcu8 liburcu-dev libxxhash-dev)
    grep -qsxF "${packages[*]}" "$root/done" && return 0

    is_debian || die "the arm64 build takes its libraries from Debian"
    echo "tools/dev: unpacking arm64 libraries in build/arm64-root"
    mkdir -p "$root/apt/lists/partial"
    (
        cd "$root/apt" || exit
        local apt=(
            apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
            -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o Dir::State::Status=/dev/null
            -o "APT::Sandbox::User=$(id -un)"
        )
        "${apt[@]}" update 2>/dev/null || true # if a needed list is missing, the download fails
        "${apt[@]}" download "${packages[@]}"
        for package in *.deb; do
            dpkg-deb --extract "$package" "$root"
        done
    )
    rm -r "$root/apt"
    cat >"$root/cross.ini" <<END
[binaries]
c = 'aarch64-linux-gnu-gcc'
ar = 'aarch64-linux-gnu-ar'
objcopy = 'aarch64-linux-gnu-objcopy'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'
exe_wrapper = ['qemu-aarch64', '-L', '/usr/aarch64-linux-gnu']

[properties]
sys_root = '$root'
pkg_config_libdir = '$root/usr/lib/aarch64-linux-gnu/pkgconfig'

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END
    echo "${packages[*]}" >"$root/done"
}

need_ruff() {
    command -v ruff >/dev/null && return 0
    from_conda_forge ruff bin/ruff ruff
    PATH=$PATH:$PWD/build/ruff/bin
}

need_lua_tools() {
    from_conda_forge lua-tools bin/stylua stylua lua-language-server
    PATH=$PATH:$PWD/build/lua-tools/bin
}
