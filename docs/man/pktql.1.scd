pktql(1)

# NAME

pktql - answer continuous queries over packets

# SYNOPSIS

*pktql* *-i* _IFACE_ [_OPTION_]... _QUERY_++
*pktql* *-r* _FILE_ [_OPTION_]... _QUERY_++
*pktql* _COMMAND_ [_ARGUMENT_]...

# DESCRIPTION

*pktql* answers a query in SQL with windows, described in *pktql-query*(7). Live,
it counts in the kernel with generated XDP and tc programs, passes every packet
on unchanged, and leaves nothing attached when it ends. That needs Linux 6.1 and
CAP_BPF, CAP_NET_ADMIN and CAP_PERFMON. Reading a capture needs no privilege.

# OPTIONS

*-i*, *--interface* _IFACE_
	Watch an interface. Can be repeated. A line with "listening" is printed on
	stderr once it is counting.

*-r*, *--read* _FILE_
	Read pcap or pcapng, plain or gzip. Can be repeated; *-* is stdin.

*-f*, *--file* _FILE_
	Read the query from a file; *-* is stdin.

*-o*, *--output* *table*|*csv*|*json*
	The default is *table*.

*-d*, *--duration* _TIME_
	Stop after this long. So do SIGINT and SIGTERM. All three print what is
	pending.

*-Q*, *--direction* *in*|*out*|*inout*
	The directions to watch. The default is both.

*--mode* *auto*|*xdp*|*tc*
	The ingress hook. *auto* is tc, because attaching XDP resets the link on
	many NICs. *xdp* is native XDP or an error.

*--promisc*
	Also receive frames meant for other hosts, as a mirror port needs.

*--max-memory* _SIZE_
	Kernel tables plus userspace state. The default is 512M.

*--lateness* _TIME_
	How long to wait for late packets from a pipe. The default is 10s.

*--strict*
	Exit with status 5 if any window was partial.

*-h*, *--help*, *-V*, *--version*
	Print the help or the version.

# COMMANDS

*check* _QUERY_
	Compile a query, and list the columns that it selects.

*explain* [*--bpf*] _QUERY_
	Show what runs in the kernel, the tables' layout and their memory. With
	*--bpf*, also list the generated instructions.

*fields*
	List the columns of *packets*.

*examples* [_NAME_]
	List ready-made queries, or print one.

*doctor* [_IFACE_]...
	Check that live queries can run on this host.

# QUALITY

Each live row is *exact*; *short* if only part of its window was watched;
*partial* if some of the window's packets could not be given to their group; or
*other*, the one row that holds those packets.

# ENVIRONMENT

*TMPDIR*
	Where a capture's closed windows wait. The default is /var/tmp.

*TZ*
	The zone of typed times, and of those in a table.

# EXIT STATUS

0 done; 1 failed at run time; 2 wrong usage or query; 3 missing privilege or
kernel feature; 5 incomplete answer.

# EXAMPLES

```
pktql -i eth0 'SELECT src_ip, bps FROM packets [TUMBLE 1s]
               GROUP BY src_ip ORDER BY bps DESC LIMIT 10'
pktql -r trace.pcap -o csv 'SELECT proto, COUNT(*) FROM packets GROUP BY 1'
```

# SEE ALSO

*pktql-query*(7), *tcpdump*(1)
