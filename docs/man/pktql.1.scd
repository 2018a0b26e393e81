pktql(1)

# NAME

pktql - answer continuous queries over packets

# SYNOPSIS

*pktql* *-i* _IFACE_ [_OPTION_]... _QUERY_++
*pktql* *-r* _FILE_ [_OPTION_]... _QUERY_++
*pktql* [_OPTION_]... _QUERY_++
*pktql* _COMMAND_ [_ARGUMENT_]...

# DESCRIPTION

*pktql* answers a query in SQL with windows, described in *pktql-query*(7). Live,
it counts in the kernel with generated XDP and tc programs, passes every packet
on unchanged, and leaves nothing attached when it ends. That needs the BPF
features of Linux 6.1, and CAP_BPF, CAP_NET_ADMIN and CAP_PERFMON. Reading a
capture needs no privilege.

With neither *-i* nor *-r*, the query runs in *pktqld*(8) until *pktql* exits,
on the interfaces that *pktql-load*(8) has attached. The daemon's own hooks and
limits then apply, so *-Q*, *--mode*, *--promisc*, *--mirror*, *--max-memory*,
*--threads*, *--shed-above* and *--lateness* are refused. Root and the group
*pktql* can use the daemon.

# OPTIONS

*-i*, *--interface* _IFACE_
	Watch an interface. Can be repeated. A line with "listening" is printed on
	stderr once it is counting. *any* is every interface, including those
	created later, except any whose frames would also be counted on another.
	Naming two that would count a frame twice, such as a bridge and its member,
	is an error.

*-r*, *--read* _FILE_
	Read pcap or pcapng, plain or gzip. Can be repeated; *-* is stdin.

*--stream* _NAME_=_FILE_
	Read a stream from CSV, JSON Lines or XML, plain or gzip; *-* is stdin. Can
	be repeated, and go with *-i* or *-r*. Names come from the header and types
	from the values, unless the query has a *CREATE STREAM* of that name. The
	column *ts*, *time* or *timestamp* is its time. A bad row is reported and
	left out, and makes the exit status 5.

*--table* _NAME_=_FILE_
	Read a table likewise. If its first columns are *ts* and *op*, it is a
	change log, in which *op* is + or -. It may also be a list with one network a
	line and # comments, whose column is *prefix*, or a MaxMind database (.mmdb),
	whose columns are *prefix*, *country*, *asn* and *org*.

*-f*, *--file* _FILE_
	Read the query from a file; *-* is stdin.

*-o*, *--output* *table*|*csv*|*json*|*chart*
	The default is *table*. *chart* draws answers over time as lines, and a single
	answer as bars. It is coloured on a terminal, unless NO_COLOR is set.

*-d*, *--duration* _TIME_
	Stop after this long. SIGINT and SIGTERM also stop it. In each case the
	windows that are still open are printed. The status is 5 if the answer is
	cut short: when a join needs more than 1 s of CPU time for it, and 40 ms
	for each MB that it holds, or when the files had all been read already.

*-Q*, *--direction* *in*|*out*|*inout*
	The directions to watch. The default is both.

*--mode* *auto*|*xdp*|*tc*
	The ingress hook. *auto* is tc, because attaching XDP resets the link on
	many NICs. *xdp* is native XDP or an error.

*--promisc*
	Also receive frames meant for other hosts.

*--mirror*
	For a port that only receives copies, from a switch or a tap. Count each
	frame in native XDP and then discard it, as *pktql-load*(8) describes. The
	port's settings are restored when *pktql* ends, even by SIGKILL.

*--max-memory* _SIZE_
	The memory limit, for kernel tables and userspace state together. The
	default is 512M. A query over files keeps what does not fit in *TMPDIR*.

*--threads* _N_
	Read captures, CSV, JSON and stored history on at most _N_ threads, from 1
	to 64. The default is one for each CPU that pktql may use, up to 8. The
	answer is the same with any number. Threads share an eighth of
	*--max-memory*, so a small limit allows fewer. Pipes, XML, and the files of
	a query with *-i* are parsed on one thread.

*--shed-above* _PPS_|*never*
	Sample a live query while more than _PPS_ packets a second pass its WHERE. By
	default it is sampled only when the machine cannot keep up. With *never*,
	what does not fit goes to the row *other*. It has no effect on files.

*--seed* _N_
	Make the samples and synopses of a run on files repeatable.

*--lateness* _TIME_
	How long to wait for late packets from a pipe. The default is 10s.

*--strict*
	Exit with status 5 if any window was partial or estimated.

*--runtime-dir* _DIR_, *--state-dir* _DIR_
	The folders of the daemon's socket and of its store. The defaults are
	/run/pktql and /var/lib/pktql.

*-h*, *--help*, *-V*, *--version*
	Print the help or the version.

# COMMANDS

Options may come before or after the command.

*top* [*-i* _IFACE_]... [_FILTER_]
	Show rates, talkers, ports and conversations, full-screen: on these
	interfaces, or else on the daemon's. _FILTER_ is an address, a network, a port,
	a protocol or a condition. *?* lists the keys, and *q* quits.

*check* _QUERY_
	Compile a query, and list the columns that it selects.

*explain* [*--bpf*] _QUERY_
	Show what runs in the kernel, the tables' layout and their memory. With
	*--bpf*, also list the generated instructions. If the daemon answers within
	a second, also show which of its tables the query would share.

*fields*
	List the columns of *packets*.

*examples* [_NAME_]
	List ready-made queries, or print one.

*doctor* [_IFACE_]...
	Check that live queries can run on this host.

*whois* [*--type* *ip*|*as*|*domain*] [*--trees* _FILE_] [*--report*] _FILE_...
	Turn saved WHOIS answers and registry dumps, plain or gzip, into a table; *-*
	is stdin. No registry is contacted. For *ip*, the default, the columns are
	*prefix*, *name*, *org*, *country*, *asn* and *source*, and the output of *-o csv*
	can be given to *--table*. A range gives a row for each prefix in it.
	Organisations and routes are found in any of the files, and nothing is taken
	from a contact. "Not found" gives an empty table. A record whose key cannot
	be read is left out, and makes the exit status 5. So does a file that holds
	a server's refusal, or no WHOIS text.

	*--trees* names an XML file that gives each type's columns and their keywords.
	*--report* prints, in place of the table, how complete each column is and the
	commonest keywords that the tree does not know.

*whois --print-trees*
	Print the default trees. A copy is installed as share/pktql/whois-trees.xml.

# COMMANDS FOR THE DAEMON

Each that prints rows takes *-o*.

*add* _NAME_ _QUERY_, *add* _NAME_ *-f* _FILE_
	Register a query. It is counting when *add* returns, and survives restarts.
	A name is up to 64 letters, digits, \_ and -, starts with a letter or \_, and
	ignores case. Adding a name again is an error unless the text is the same.

*feed* _STREAM_ [_FILE_]
	Send rows in CSV, JSON Lines or XML, by default from stdin, to a stream that
	was declared with *add 'CREATE STREAM ...'*. Each row belongs to the tick in
	which it arrives. A feed that is faster than the daemon is slowed down. It
	returns once its rows are committed and the queries have processed them, but
	does not wait for a window that ends more than 10 s later. The exit status
	is 5 if there were bad rows, or if a query that reads the stream has failed
	or has a sum that overflows.

*rm* _NAME_
	Store the query's pending window as *short*, and remove the query. Its
	history stays. A query from queries.d is removed by deleting its file and
	running *reload*.

*ls*
	List the registered queries. A table shows each on one line, without its
	comments; *csv* and *json* have the text as it was given.

*show* _NAME_
	Print the latest answer.

*tail* [*-d* _TIME_] _NAME_
	Print each new answer.

*history* _NAME_ [*--at* _TIME_ | *--from* _TIME_ *--to* _TIME_]
	Print stored answers; all of them by default. It reads the store, so the
	daemon need not be running. A damaged block is reported, the rest are
	printed, and the exit status is 1.

*history* [_NAME_] *--verify*
	Check every stored block, and list the damaged ones and the times when
	nothing was watched. The exit status is 1 if anything is damaged.

*history* _NAME_ *--delete*
	Delete all of a name's stored answers for good, and write the store anew so
	that no copy stays in it. A registered query goes on counting. While the
	daemon is stopped, only root can do this.

*alerts* [*--firing* | *--follow*] [*--from* _TIME_] [*--to* _TIME_] [_NAME_]...
	Print the events of the alerts, oldest first: all that are stored, or only
	those still firing. *--follow* then waits for new ones. It reads the store,
	so the daemon need not be running. Lost events are reported, and with
	*--strict* make the exit status 5. The built-in alert *monitor* fires for
	each alert that is blind, which means unable to fire or resolve reliably.
	Its events are listed with that alert's.

*alerts* [*--follow*] *--exec* _COMMAND_ | *--webhook* _URL_ | *--webhook-file* _FILE_
	Deliver each event as one JSON object, on the stdin of a shell command or as
	the body of a POST. _FILE_ holds the URL and then any headers, one a line,
	which keeps them out of the process list. An event is tried again, after
	0.25s and doubling up to 1m, until the command exits with 0 or the server
	answers 2xx. Each try has *--timeout* _TIME_, by default 30s. An event that
	keeps failing while later ones are taken is reported, and set aside in the
	position's _FILE_.refused; without *--follow* the exit status is then 5.

	The position is saved after each event, in *--position* _FILE_ or else under
	$XDG_STATE_HOME/pktql (~/.local/state/pktql), and the next run resumes
	there. After a kill one event can come twice, with the same *id*. With no
	saved position all stored events are sent, or those from *--from* on.

	The unit *pktql-alerts@*_DEST_ delivers to the URL in
	/etc/pktql/alerts.d/_DEST_.url. Beside it, _DEST_.conf can set OPTIONS, and
	DESTINATION="--exec=_COMMAND_".

*export clickhouse* [*--credentials* _FILE_] [*--database* _NAME_] _URL_ _NAME_...
	Insert the queries' stored answers into ClickHouse, and then each new one,
	*--every* _TIME_ (1s). Rows go to the table _NAME_\_raw, and the view _NAME_
	shows each once, whatever was retried. Both are made if they are missing;
	*--print-schema* prints the statements. _FILE_ has the lines user=_NAME_ and
	password=_TEXT_. *--host* _NAME_ sets the column pktql_host, and *--ca-file*
	_FILE_ the certificates to trust.

	A request has *--timeout* _TIME_ (30s), and is tried again as for *alerts*.
	With *--once* it is not, and the command exits when all is sent. Positions are
	saved in *--position* _DIR_; with none it starts at *--from* _TIME_, or with
	all that is stored. Lost windows are reported, and with *--strict* make the
	exit status 5.

	The unit *pktql-clickhouse@*_DEST_ takes URL, NAMES and OPTIONS from
	/etc/pktql/clickhouse.d/_DEST_.conf, and logs in with _DEST_.credentials.

*export ipfix* [*--tcp*] [*-f* _FILE_] _HOST_:_PORT_ [_NAME_ | *-r* _FILE_]
	Send flow records to an IPFIX collector, from captures or from the stored
	answers of the query _NAME_. The default, *ipfix*, is registered if it is
	missing; *--print-query* prints it, and *-f* gives another. A record ends
	after *--active* _TIME_ (60s), after a silence of *--idle* _TIME_ (15s), or
	to make room among *--max-flows* _N_ (1000000). *--domain* _N_ (1) is the
	observation domain. Over UDP it sends at most *--rate* _N_ (2500) packets a
	second, of at most *--mtu* _BYTES_ (1400), and templates every *--refresh*
	_TIME_ (30s). Sampled counts are sent already scaled, so the stated sampling
	rate is always 1. A kill repeats one message's records at most.

	It resumes from *--position* _FILE_, as *alerts* does; with none saved it
	starts at *--from* _TIME_, or now. The unit *pktql-ipfix@*_DEST_ takes
	COLLECTOR and OPTIONS from /etc/pktql/ipfix.d/_DEST_.conf.

*maps* [*--per-cpu*] [_NAME_]
	Show the kernel tables' layout and fill, and which queries share them. With
	a name, show what that query's tables hold now, merged or for each CPU. If
	the query counts each packet in several tables, the column *pass* tells
	their rows apart. Packets that arrive while the tables are being read may
	not be shown.

*status*
	Show interfaces, hooks, queries, alerts, memory and losses. The exit status
	is 5 if a query has failed, an alert is blind, or nothing is being stored.
	To wait only until the daemon is ready, use *ls*.

*reload*
	Read the config file and queries.d again. If anything in them is wrong,
	nothing changes.

The daemon serves 256 clients at once. It disconnects a client that has 8 MiB of
replies unread, or the slowest when all together have 32 MiB unread; that client
says so when it reads again, and exits with status 1. A command gives up on a
daemon that is silent for a minute, and *status* after 10 seconds.

# QUALITY

Live, sampled and synopsis rows end with *quality* and *error*.

*exact*
	Every packet of the window is accounted for.

*short*
	Exact, but only part of the window was watched.

*estimated*
	From a sample or a synopsis. At 95% confidence, the true counts and sums are
	within the fraction *error* of those printed. For a percentile, *error*
	applies to its rank, not its value.

*partial*
	The row may miss packets, or holds a value that a sample cannot bound.

*other*
	The one row for the packets that could not be given to their group.

# ENVIRONMENT

*PKTQL_RUNTIME_DIR*, *PKTQL_STATE_DIR*
	The defaults for *--runtime-dir* and *--state-dir*.

*TMPDIR*
	Where a query over files keeps its closed windows and what does not fit in
	memory, and *whois* its records. The default is /var/tmp.

*TZ*
	The zone of times that are typed, and of those printed in a table. If it is
	set, a query's times are converted to UTC before it is sent to the daemon.
	Otherwise the daemon reads them in its own zone.

# EXIT STATUS

0 done; 1 failed at run time; 2 wrong usage or query; 3 missing privilege or
kernel feature; 4 daemon unreachable; 5 incomplete answer.

# EXAMPLES

```
pktql -i eth0 'SELECT src_ip, bps FROM packets [TUMBLE 1s]
               GROUP BY src_ip ORDER BY bps DESC LIMIT 10'
pktql -r trace.pcap -o csv 'SELECT proto, COUNT(*) FROM packets GROUP BY 1'
pktql add ports 'SELECT dst_port, bps FROM packets [TUMBLE 10s] GROUP BY 1'
pktql history ports --at 03:10
```

# SEE ALSO

*pktql-query*(7), *pktqld*(8), *pktql-load*(8), *tcpdump*(1)

The manual has a page for each topic, from accuracy to alerts. It is in
/usr/share/doc/pktql, and in docs/ of the source.
