#!/bin/busybox sh
# shellcheck shell=sh
# The guest's first process: lays a writable layer over the host's files, runs /command there and powers off.
set -e
/bin/busybox --install -s /bin

while read -r module; do
	insmod "/modules/${module##*/}"
done </modules/order

mkdir -p /host /layer /guest
mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
mount -t tmpfs layer /layer
mkdir /layer/upper /layer/work
mount -t overlay -o lowerdir=/host,upperdir=/layer/upper,workdir=/layer/work guest /guest

mount -t proc proc /guest/proc
mount -t sysfs sysfs /guest/sys
mount -t devtmpfs dev /guest/dev
mount -t tmpfs run /guest/run
mkdir -p /guest/dev/pts /guest/dev/shm /guest/usr/lib/modules /guest/run/tmp
mount -t devpts devpts /guest/dev/pts
mount -o bind "/guest$(cat /modules/home)" /guest/usr/lib/modules
chmod 1777 /guest/dev/shm /guest/run/tmp
ln -s /proc/self/fd /guest/dev/fd
ln -s fd/0 /guest/dev/stdin
ln -s fd/1 /guest/dev/stdout
ln -s fd/2 /guest/dev/stderr
cp /command /guest/run/command
cat /modules/loader >/guest/proc/sys/kernel/modprobe

# Without udev nothing makes /dev/net/tun on demand. The output port can be opened only once, hence the pipe.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root LANG=C.UTF-8 TMPDIR=/run/tmp
# shellcheck disable=SC2016
exec /bin/busybox switch_root /guest /bin/bash -c '
	"$(</proc/sys/kernel/modprobe)" tun
	ip link set lo up
	bash /run/command </dev/null 2>&1 | cat >"$(echo /dev/vport*)"
	echo "${PIPESTATUS[0]}" >/dev/ttyS1
	busybox poweroff -f'
