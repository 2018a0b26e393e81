pktql-load(8)

# NAME

pktql-load - attach the hooks through which pktqld counts packets

# SYNOPSIS

*pktql-load attach* _IFACE_... [*--mode* _MODE_] [*-Q* _DIRECTION_] [*--promisc*]++
*pktql-load attach* _IFACE_... *--mirror*++
*pktql-load detach* _IFACE_... | *--all*++
*pktql-load status* [*-o* _FORMAT_]++
*pktql-load prepare*

# DESCRIPTION

*pktql-load* says which interfaces *pktqld*(8) watches. It attaches a small fixed
program to each, and pins that in a private bpffs in the runtime folder. The
hooks displace no other program, and stay until they are detached or the host is
restarted. Except under *--mirror*, they pass every packet on unchanged. They may
be attached before or after the daemon starts, and the daemon changes its queries
without touching them.

An interface is watched by name. If it is deleted and created again, a running
daemon attaches it again. One that is renamed is no longer watched. The name
*any* means every interface, including those created later, except any whose
frames would also be counted on another.

It needs the BPF features of Linux 6.1, and root. Once the runtime folder is
prepared, it can also run as that folder's owner, with CAP_BPF, CAP_NET_ADMIN
and CAP_PERFMON.

# COMMANDS

*attach* _IFACE_...
	Watch these interfaces. If a daemon is running, this waits up to 10 s for it
	to count them. Giving the same command twice changes nothing.

	Attaching again with other options replaces the earlier ones, and only the
	hooks that differ are changed. In a move between XDP and tc the old hook is
	removed first, so no packet is counted twice. Packets are not counted until
	the daemon uses the new hook, and those windows are *short*. If the change
	fails, the earlier options stay in force.

	If two interfaces see the same frames, such as a bridge and its member, only
	one is attached. The message names the one to keep, and the exit status is
	1. There is a warning if forwarded packets may be counted both coming in on
	one interface and going out on another.

*detach* _IFACE_...
	Stop watching these. A name that is not attached is no error.

*detach --all*
	Stop watching any. If no daemon is running, also remove its tables, with any
	counts that it has not stored, and unmount the bpffs.

*status*
	List the interfaces with their options and their hooks. The state is
	*attached*, *away* if the interface is missing or cannot be attached, or
	*left out* if its frames are counted on another. The last column says why,
	or names another program that runs before the hooks.

*prepare*
	Make the runtime folder, mount the bpffs and give it to the folder's owner.
	A daemon that is not root needs this done first.

# OPTIONS

*--mode* *auto*|*xdp*|*tc*
	The ingress hook; egress is always counted at tc, before the qdisc. *auto*, the
	default, is tc. *xdp* is native XDP or an error, never generic XDP. It resets
	most NICs, turns off some of their offloads, and takes their only XDP slot.

*-Q*, *--direction* *in*|*out*|*inout*
	The directions to watch. The default is both.

*--promisc*
	Also receive frames meant for other hosts. This sets the flag that *ip link*
	shows. Detaching clears it, unless it was set before.

*--mirror*
	The port only receives copies, from a switch or a tap. It is made promiscuous,
	its VLAN stripping and filtering and its receive coalescing go off, and native
	XDP counts each frame and then discards it. Detaching restores the settings.

	An interface with a routable address, a route, a master or a device stacked on
	it is refused. If it gains one, discarding stops until it is attached again.
	Nothing is discarded while the daemon is not running.

*--allow-missing*
	An interface that does not exist is no error, and the daemon attaches it
	when it appears.

*-o*, *--output* *table*|*csv*|*json*
	The default is *table*.

*--runtime-dir* _DIR_
	The default is *PKTQL_RUNTIME_DIR*, or else _/run/pktql_.

*--state-dir* _DIR_
	Accepted so that the three programs can be given the same options. The
	loader keeps nothing there.

*-h*, *--help*, *-V*, *--version*
	Print the help or the version.

# SYSTEMD

To watch eth0 from every boot on:

	systemctl enable --now pktql-load@eth0

Its options are *OPTIONS* in _/etc/pktql/interfaces.d/eth0.conf_, such as
*OPTIONS="--mirror"*. Reload the unit to apply a change.

# LIMITS

A runtime folder serves up to 1,024 interfaces, of the network namespace that
its daemon runs in. *ip netns exec* makes a mount namespace too, so a bpffs
mounted under it vanishes with the command, and the hooks with it. Run *prepare*
outside it first, or use *nsenter --net*.

Before Linux 6.6 the tc hooks are clsact filters named *pktql:standing*. They
can be removed only from their own network namespace.

# EXIT STATUS

0 done; 1 failed; 2 wrong usage; 3 a privilege or kernel feature is missing.

# SEE ALSO

*pktql*(1), *pktqld*(8), *pktql-query*(7)
