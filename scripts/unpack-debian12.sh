#!/bin/bash
# Unpacks Debian 12's PACKAGEs, and all that they depend on, into FOLDER/root, and puts their programs in FOLDER/bin.
# Nothing is installed and none of a package's scripts runs, so no service starts. It needs no root.
#
# They are Debian 12's on every host, because Debian 13 has no ClickHouse. apt fetches them from the host's mirror with
# a state of its own, and checks them against the keys of Debian's archive.
set -euo pipefail

if (($# < 2)); then
	echo "usage: $0 FOLDER PACKAGE..." >&2
	exit 2
fi
folder=$1
packages=("${@:2}")
mirror=$("$(dirname "$0")/debian-mirror.sh")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The host's settings give the proxy. Its hooks, pins and extra indexes are for its own packages.
download() {
	chmod 755 "$scratch" # apt downloads as a user of its own
	mkdir -p "$scratch"/{lists/partial,archives/partial,empty}
	touch "$scratch/status"
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror bookworm main" >"$scratch/sources.list"
	cat >"$scratch/apt.conf" <<-EOF
		#clear APT::Update;
		#clear APT::Install;
		#clear APT::Default-Release;
		#clear AptCli::Hooks;
		#clear DPkg;
		Dir::State "$scratch";
		Dir::State::status "$scratch/status";
		Dir::Cache "$scratch";
		Dir::Etc::SourceList "$scratch/sources.list";
		Dir::Etc::SourceParts "$scratch/empty";
		Dir::Etc::Preferences "$scratch/empty/none";
		Dir::Etc::PreferencesParts "$scratch/empty";
		Acquire::Languages "none";
	EOF
	apt-get -qq --config-file "$scratch/apt.conf" --error-on=any update
	apt-get -qq --config-file "$scratch/apt.conf" install --download-only --no-install-recommends "${packages[@]}"
}

# wrap PROGRAM: by its path in the package. The script finds the libraries wherever the folder is moved to.
wrap() {
	cat >"$folder/bin/${1##*/}" <<-EOF
		#!/bin/sh
		root=\${0%/*}/../root
		export LD_LIBRARY_PATH=\$root/usr/$libraries:\$root/$libraries:\$root/usr/$libraries/systemd
		exec "\$root/$1" "\$@"
	EOF
	chmod +x "$folder/bin/${1##*/}"
}

download
libraries=lib/$(gcc -print-multiarch)
mkdir -p "$folder"/{root,bin,packages}
rm "$scratch"/archives/libc6_*.deb # it must match the host's dynamic linker, and a later one serves
for archive in "$scratch"/archives/*.deb; do
	dpkg-deb --extract "$archive" "$folder/root"
done
find "$folder/root" -type l -lname '/*' -printf '%p\n%l\n' | while read -r link && read -r target; do
	ln --symbolic --relative --force --no-target-directory "$folder/root$target" "$link"
done
for package in "${packages[@]}"; do
	dpkg-deb --fsys-tarfile "$scratch/archives/$package"_*.deb | tar --list | sed -En 's,^\./((usr/)?s?bin/.+),\1,p' |
		while read -r program; do
			wrap "$program"
		done
	touch "$folder/packages/$package"
done
