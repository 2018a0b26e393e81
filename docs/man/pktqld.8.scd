pktqld(8)

# NAME

pktqld - run standing pktql queries and store their answers

# SYNOPSIS

*pktqld* [*--config* _FILE_] [*--metrics* _ADDR_:_PORT_] [*--runtime-dir* _DIR_] [*--state-dir* _DIR_]

# DESCRIPTION

*pktqld* runs in the foreground. It counts for every registered query on the
interfaces that *pktql-load*(8) has attached, commits each answer to its store,
and serves *pktql*(1) on a socket for root and the group *pktql*. It needs
CAP_BPF, CAP_NET_ADMIN and CAP_PERFMON.

If the daemon stops or is killed, the kernel goes on counting, and the next
start loses nothing and counts nothing twice.

# OPTIONS

*--config* _FILE_
	The default is /etc/pktql/pktqld.conf, which need not exist.

*--metrics* _ADDR_:_PORT_
	Serve /metrics for Prometheus. By default no port is opened.

*--runtime-dir* _DIR_
	For the socket and the pinned tables. The default is PKTQL_RUNTIME_DIR, or
	/run/pktql.

*--state-dir* _DIR_
	For the store. The default is PKTQL_STATE_DIR, or /var/lib/pktql. A damaged
	store is salvaged into a new file, and kept there as _store.db-damaged_.

# CONFIGURATION

The file, like those in queries.d, is UTF-8, or UTF-16 with a byte-order mark,
with LF, CRLF or CR line ends. It has lines of _key_ = _value_:

*max_memory*
	The memory limit for kernel tables, query state, the lookup tables below and
	the store's work. The default is 512M. A change needs a restart.

*max_history*
	The limit on the store's size. The default is 1G. When it is reached, the
	query that takes the most space loses its oldest answers. The queries' saved
	state counts for at most an eighth of the limit, so more state than that
	makes the store larger.

*max_history_age*
	How long answers are kept, with a unit, such as 30d. The default is forever.

*max_history.*_NAME_, *max_history_age.*_NAME_
	The same two limits, for one query's answers.

*hot_history*
	How long answers stay uncompressed. The default is 1h.

*metrics*
	As *--metrics*. A change needs a restart.

*max_series*, *series_expiry*
	The most Prometheus label sets for each query, by default 1000; and how long
	a counter that does not change is still exposed, by default 10m.

*shed_above*
	With *auto*, the default, packets are sampled only when the tables and the
	ring buffer cannot take them. With a number such as 500k, a query is also
	sampled while more packets a second than that pass its WHERE. With *never*,
	what does not fit goes to the row _other_, and totals stay exact. A change
	needs a restart.

*table.*_NAME_
	The file of a table that queries can join: CSV, JSON Lines, a list of networks
	or a MaxMind database. A relative path starts at this file's folder.
	*table =* _NAME_*=*_FILE_ means the same, as does _NAME_ *=* _FILE_ under
	*[tables]*. A child *pktql* with no capabilities reads it.

	A reload replaces all tables at once. Longest-prefix joins carry on with the
	new table. Queries that keep a table's rows in their state, as equality
	joins do, are restarted, and their open windows are _short_. At start-up a
	bad table fails only the queries that need it.

Each _NAME_.cql in the folder queries.d beside the file is a registered query.

# SIGNALS

SIGHUP
	Read the configuration, its tables and queries.d again. If any file is bad,
	nothing changes.

SIGTERM, SIGINT
	Commit and exit.

# SEE ALSO

*pktql*(1), *pktql-query*(7), *pktql-load*(8)

The manual's pages service, history and metrics have the details. It is in
/usr/share/doc/pktql, and in docs/ of the source.
