#!/bin/bash
# Makes a minimal Debian with systemd and no compiler in FOLDER, unless it is there already. The release and the mirror
# are those that this host's apt uses. What each PACKAGE depends on is installed too, but not the package.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

if (($# < 1)); then
	echo "usage: $0 FOLDER [PACKAGE.deb]..." >&2
	exit 2
fi
tree=$1

if [[ ! -d $tree ]]; then
	# shellcheck source=/dev/null
	release=$(source /etc/os-release && echo "$VERSION_CODENAME")
	mirror=$("$(dirname "$0")/../../scripts/debian-mirror.sh")
	echo "Making a Debian $release in $tree, which takes a few minutes, once" >&2
	rm -rf --one-file-system "$tree.part"
	mkdir -p "$tree.part"
	# debootstrap mounts /proc and /sys in the tree. In a namespace they cannot outlast it.
	unshare --mount debootstrap --variant=minbase --include=systemd,systemd-sysv,dbus,iproute2,procps \
		"$release" "$tree.part" "$mirror" >"$tree.log" 2>&1 || {
		tail "$tree.log" >&2
		exit 1
	}
	mv "$tree.part" "$tree"
fi

for package in "${@:2}"; do
	DEBIAN_FRONTEND=noninteractive LC_ALL=C chroot "$tree" apt-get -qq satisfy --no-install-recommends \
		"$(dpkg-deb --field "$package" Depends)" >>"$tree.log" 2>&1 || {
		tail "$tree.log" >&2
		exit 1
	}
done
