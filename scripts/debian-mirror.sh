#!/bin/bash
# Prints the address of the Debian mirror that this host's apt uses.
set -euo pipefail

# shellcheck disable=SC2016 # apt expands it
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Component: main' | sed '/^cdrom:/d' | sed -n 1p)
if [[ -z $mirror ]]; then
	echo "apt knows no Debian mirror; run 'apt-get update'" >&2
	exit 1
fi
echo "$mirror"
