#!/bin/bash
# Makes a minimal Debian with systemd and no compiler in FOLDER, unless it is there already. The release and the mirror
# are those that this host's apt uses. With a PACKAGE, what that depends on is installed too, but not the package.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

if (($# < 1 || $# > 2)); then
	echo "usage: $0 FOLDER [PACKAGE.deb]" >&2
	exit 2
fi
tree=$1

if [[ ! -d $tree ]]; then
	# shellcheck source=/dev/null
	release=$(source /etc/os-release && echo "$VERSION_CODENAME")
	# shellcheck disable=SC2016 # apt expands it
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' "Codename: $release" | sed -n 1p)
	if [[ -z $mirror ]]; then
		echo "apt knows no Debian mirror for $release; run 'apt-get update'" >&2
		exit 1
	fi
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

if (($# == 2)); then
	DEBIAN_FRONTEND=noninteractive LC_ALL=C chroot "$tree" apt-get -qq satisfy --no-install-recommends \
		"$(dpkg-deb --field "$2" Depends)" >>"$tree.log" 2>&1 || {
		tail "$tree.log" >&2
		exit 1
	}
fi
