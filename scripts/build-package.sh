#!/bin/bash
# Builds the Debian package from FOLDER/source, and leaves it in FOLDER with the log.
#
# debhelper depends on man-db, which starts a timer when it is installed. So whatever the host lacks of debhelper is
# only unpacked, in TOOLS, where it stays for the next build.
set -euo pipefail

if (($# != 2)); then
	echo "usage: $0 FOLDER TOOLS" >&2
	exit 2
fi
folder=$1
tools=$(realpath --canonicalize-missing "$2")

if [[ ! -d $tools ]]; then
	scratch=$(mktemp -d)
	trap 'rm -rf "$scratch"' EXIT
	chmod 755 "$scratch" # apt downloads as a user of its own
	mkdir -p "$scratch/partial" "$tools.part"
	apt-get -qq -o Dir::Cache::archives="$scratch" -o Debug::NoLocking=true \
		install --download-only --no-install-recommends debhelper
	find "$scratch" -maxdepth 1 -name '*.deb' -exec dpkg-deb --extract {} "$tools.part" \;
	mv "$tools.part" "$tools"
fi

export PATH=$PATH:$tools/usr/bin PERL5LIB=$tools/usr/share/perl5
export DH_DATAFILES=$tools/usr/share/debhelper:/usr/share/debhelper
LD_LIBRARY_PATH=$tools/usr/lib/man-db:$tools/usr/lib/$(gcc -print-multiarch)
export LD_LIBRARY_PATH
unset MAKEFLAGS MAKELEVEL BUILD DESTDIR

cd "$folder/source"
dpkg-buildpackage --build=binary --no-sign --no-check-builddeps >../log 2>&1 || {
	tail -n 30 ../log >&2
	exit 1
}
