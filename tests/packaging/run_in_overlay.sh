#!/usr/bin/env bash
# Usage: run_in_overlay.sh LOWER-LAYERS FOLDER, as PID 1 of new mount and PID namespaces.
# Runs /script chrooted in an overlay of FOLDER/files on those layers. The script has a private
# loopback network, so its servers can use port 80. They are killed when the script exits.
set -euo pipefail
lower=$1 root=$2/root

mkdir -p "$root" "$2/work"
mount -t overlay overlay -o "lowerdir=$lower,upperdir=$2/files,workdir=$2/work" "$root"
mount -t proc proc "$root/proc"
mount --rbind /sys "$root/sys"
mount -t tmpfs -o mode=755 tmpfs "$root/dev"
mkdir "$root/dev/shm" "$root/dev/pts"
mount -t tmpfs tmpfs "$root/dev/shm"
mount -t devpts -o newinstance,ptmxmode=666 devpts "$root/dev/pts"
cp -a /dev/{null,zero,full,random,urandom,tty,fd,stdin,stdout,stderr} "$root/dev"
ln -s pts/ptmx "$root/dev/ptmx"
cp -L /etc/hosts /etc/resolv.conf "$root/etc"

# Only apt's downloads use the host's network. apt is also set to skip prompts and fsync.
touch "$root/run/host-network"
mount --bind /proc/self/ns/net "$root/run/host-network"
printf '#!/bin/sh\nexec nsenter --net=/run/host-network /usr/lib/apt/methods/http\n' \
    >"$root/usr/lib/apt/methods/host-http"
chmod +x "$root/usr/lib/apt/methods/host-http"
cat >"$root/etc/apt/apt.conf.d/99-tests" <<'END'
Dir::Bin::Methods::http "/usr/lib/apt/methods/host-http";
APT::Get::Assume-Yes "true";
DPkg::Options { "--force-unsafe-io"; };
END

# shellcheck disable=SC2016
exec unshare --net sh -c 'ip link set lo up && exec chroot "$0" bash -e -o pipefail /script' "$root"
