#!/bin/bash
# Runs one command as root on Debian 12's own kernel, in qemu with four CPUs and no network, and exits with its status:
#
#     tests/vm/run.sh uname -r
#     tests/vm/run.sh bats tests/live
#
# The guest sees this machine's files and starts in the same folder, but what it writes stays in its own memory.
# PKTQL_BUILD names the build folder, PKTQL_TEST_SCALE divides the tests' packet counts, and QEMU_ACCEL=kvm is faster
# where it works. With QEMU_SMP=4,maxcpus=128 the kernel makes room for 128 CPUs.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
export PKTQL_BUILD=${PKTQL_BUILD:-$(dirname "$(dirname "$here")")/build}
export PKTQL_TEST_SCALE=${PKTQL_TEST_SCALE:-50}
export PKTQL_EMULATED=1 PYTHONDONTWRITEBYTECODE=1
unpacked=$PKTQL_BUILD/vm/unpacked
kernel=$unpacked/root
PATH=$unpacked/bin:$PATH

# The generic kernel, not the cloud one, which lacks the 9p file system.
fetch_kernel() {
	echo "Unpacking Debian 12's kernel into $unpacked" >&2
	"$here/../../scripts/unpack-debian12.sh" "$unpacked" linux-image-amd64 kmod
	depmod -b "$kernel" "$(ls "$kernel/lib/modules")"
	touch "$unpacked/ready"
}

make_initramfs() {
	local root=$scratch/initramfs

	mkdir -p "$root"/{bin,modules}
	cp /bin/busybox "$root/bin"
	cp "$here/init.sh" "$root/init"
	modprobe -d "$kernel" -S "$release" --show-depends -a virtio_pci virtio_console 9pnet_virtio 9p overlay |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }' >"$root/modules/order"
	xargs -d '\n' cp -t "$root/modules" <"$root/modules/order"
	echo "$kernel/lib/modules" >"$root/modules/home"
	echo "$unpacked/bin/modprobe" >"$root/modules/loader"
	{
		declare -p "${!PKTQL_@}" PYTHONDONTWRITEBYTECODE ${CI+CI}
		printf 'cd %q &&' "$PWD"
		printf ' %q' "$@"
	} >"$root/command"
	(cd "$root" && find . | cpio --quiet -o -H newc) >"$scratch/initramfs.cpio"
}

# With addresses randomized, qemu would translate every program again each time that it starts. A busy host fails the
# kernel's check of its timer, and the TSC is the cheapest clock to emulate. Tests step the clock only where they find
# pktql.guest.
boot() {
	local options='console=ttyS0 quiet panic=-1 oops=panic mitigations=off norandmaps init_on_alloc=0'

	qemu-system-x86_64 -accel "${QEMU_ACCEL:-tcg,thread=single}" -smp "${QEMU_SMP:-4}" -m 3G -nic none \
		-nodefaults -display none -no-reboot \
		-kernel "$kernel/boot/vmlinuz-$release" -initrd "$scratch/initramfs.cpio" \
		-append "$options no_timer_check tsc=reliable pktql.guest" \
		-virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
		-serial "file:$scratch/console" -serial "file:$scratch/status" \
		-device virtio-serial -chardev file,id=output,path=/dev/stdout -device virtserialport,chardev=output |
		cat
}

if (($# == 0)); then
	echo "usage: $0 COMMAND [ARGUMENT]..." >&2
	exit 2
fi
[[ -f $unpacked/ready ]] || fetch_kernel
release=$(ls "$kernel/lib/modules")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
make_initramfs "$@"
boot

status=$(tr -dc 0-9 <"$scratch/status")
if [[ -z $status ]]; then
	echo 'The guest stopped before the command ended. Its console:' >&2
	cat "$scratch/console" >&2
	exit 1
fi
exit "$status"
