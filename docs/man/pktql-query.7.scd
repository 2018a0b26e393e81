pktql-query(7)

# NAME

pktql-query - the query language of pktql

# SYNOPSIS

```
query  := body | ISTREAM(body) | DSTREAM(body) | RSTREAM(body)
body   := [WITH name AS (query), ...]
          select [(UNION ALL | EXCEPT) select]...
          [ORDER BY e [ASC | DESC] [NULLS (FIRST | LAST)], ...]
          [LIMIT n] [OUTPUT EVERY (n ROWS | duration)]
select := SELECT [DISTINCT] (* | source.* | e [[AS] name]), ...
          FROM source [join]... [WHERE e]
          [GROUP BY (e, ... | ALL)] [FILL] [HAVING e]
source := (name | (query)) [window] [sample] [[AS] alias]
sample := SAMPLE (1 IN n | p% | WITHIN p%) [CONFIDENCE c%]
join   := , source | CROSS JOIN source
        | [ALL] [INNER | LEFT [OUTER]] JOIN source
          (ON e | USING (column, ...))

definition := CREATE VIEW name AS query
            | CREATE STREAM name (column type [PATH 'xpath'], ...)
              [ELEMENT 'name']
            | CREATE SYNOPSIS name ON stream [window] [sample]
              (column, ...) [WEIGHT column] [USING kind(n)]
            | CREATE ALERT name [FOR duration] AS query
```

# DESCRIPTION

The language is SQL with windows. A window selects part of a stream, such as the
last 10 seconds. The query is evaluated at regular moments, called ticks, and
its answer is what SQL gives for the rows then in the window. Keywords and names
ignore case. Statements are separated by *;*: any number of definitions, and one
query or alert to run.

# SOURCES

*packets*
	One row for each frame.

*flows*
	One row for each interface, direction, 5-tuple and second: those columns,
	ts, packets, bytes, ip_bytes, first_ts, last_ts and the OR of tcp_flags.

A stream or table
	Rows in CSV, JSON Lines or XML, from *--stream*, *--table* or *pktql feed*.
	CREATE STREAM gives their columns, which otherwise come from the file. The
	column ts, time or timestamp is a stream's time. In XML each ELEMENT is a
	row, and PATH is an XPath from it. A table whose first columns are ts and
	op (+ or -) is a change log.

A subquery, view or WITH
	It is a stream if it has no window or aggregate, or is inside ISTREAM,
	DSTREAM or RSTREAM. Otherwise it is its current answer. If a window follows
	it, it is the stream of its answers, each with its window's last instant as
	ts.

# COLUMNS

*pktql fields* lists the columns of packets. A field that a frame lacks is NULL.
A comparison on *host* or *port* is true if either end matches, and *!=* if
neither does. Grouping by one of them counts a packet under each of its ends.
Inside that query's aggregates the name then means the group's key, as in
SUM(len) FILTER (WHERE src_ip = host).

A protocol's name (*tcp*), a flag (*syn*), _x_ *&* _mask_ and a comparison on
host or port are never NULL, so NOT tcp keeps ARP. A comparison on any other
column is NULL for a frame that lacks it, as in SQL, so dst_port != 22 drops
ARP. Compared with proto, a protocol's name means its number. Used with
tcp_flags, a flag's name means its bit: tcp_flags & (syn|ack) = syn.

# TYPES AND LITERALS

INT (443, 0x12), FLOAT (1.5, and durations such as 10ms, in seconds), BOOL,
TEXT ('eth0'), TIME ('2026-03-01 14:00', '03:10', '-2h'), IP (10.0.0.1, fe80::1),
PREFIX (10.0.0.0/8) and MAC (02:00:00:00:00:01). Overflow is an error, and
division by zero is NULL.

A time with no zone is local, in a query and in a file. A time of day with no
date is on the day of the files' rows. Live it is today's, and over stored
answers the most recent one.

# OPERATORS AND FUNCTIONS

Arithmetic, bit operators, comparisons, AND, OR, NOT, IS NULL, IS DISTINCT FROM,
BETWEEN, IN (values), IN (query), LIKE, CASE, CAST, COALESCE, NULLIF, ABS and
ROUND are as in SQL.

_ip_ *IN* _prefix_, _ip_ *<<=* _prefix_
	Whether the address lies in the network. JOIN _table_ ON _ip_ <<= _column_
	takes the longest prefix that meets the rest of ON, so nothing is counted
	twice. If several rows have that prefix, it takes the first. ALL JOIN takes
	every match.

_ip_*/24*, *NET(*_ip_, _v4_, _v6_*)*
	The address's network. With one length below 32, IPv6 gets /64.

# AGGREGATES

COUNT, SUM, MIN, MAX, AVG, BIT_OR, STDDEV (of a sample), COUNT(DISTINCT _e_, ...),
PERCENTILE(_e_, 0.99) (nearest rank), and *bps* and *pps*, the rates over the time
that was really watched. Each takes FILTER (WHERE _condition_).

After GROUP BY ... FILL, a group that has been seen gets a row of zeros in each
window where it is absent. With no GROUP BY, an empty window always has its row,
but from files the outermost SELECT prints it only with FILL or HAVING.

# WINDOWS

none, *[RANGE UNBOUNDED]*
	Everything since the start.

*[TUMBLE 10s]*
	Each 10 seconds.

*[RANGE 1m SLIDE 10s]*
	The last minute, every 10 seconds. SLIDE defaults to 1s, or to the range if
	that is shorter.

*[NOW]*
	The same as [RANGE 1s].

*[SINCE 03:10]*
	Everything from then on.

*[FROM -2h TO -1h]*
	That period, answered once.

*[ROWS* _n_*]*, *[PARTITION BY* _e_, ... *ROWS* _n_*]*
	The last _n_ rows to arrive, before WHERE, in all or for each partition. _n_
	defaults to 100,000.

Time windows are aligned to the epoch, and exclude their end. A SELECT ticks when
one of its windows slides, else every second. ORDER BY and LIMIT apply to each
answer.

# SAMPLES

Counts and sums from a sample are scaled up, and each row ends with its *quality*
and *error*: see *pktql*(1). Plain rows are not scaled, and carry a *weight*.

*SAMPLE 1 IN* _n_, *SAMPLE* _p_*%*
	Draw each row of a stream at random. A percentage is 1 in 100/_p_, rounded
	down.

*SAMPLE WITHIN* _p_*%*
	Draw as few rows as keep the window's totals, over all groups, within _p_%.
	It needs an aggregate.

*CONFIDENCE* _c_*%*
	After any of these, how often the error holds. The default is 95%.

MIN, MAX, BIT_OR, STDDEV and DISTINCT from a sample have no bound, and make the
row *partial*.

# SYNOPSES

A synopsis is a fixed-size summary of some columns of a stream. Its window is
TUMBLE, RANGE or none, and it keeps _n_ entries for each pane, or slice, of that
window. It is queried like the stream, and the query inherits the window. A
query that it cannot answer is refused.

*COUNTING(*_n_*)*
	Top-k and the counts of single keys. The default, with 4000 entries.

*CONCISE(*_n_*)*
	A uniform sample: COUNT, SUM, AVG and PERCENTILE, with any filter.

*HISTOGRAM(*_n_*)*
	Percentiles and range counts of one column. The default, with 64 buckets,
	for a column that measures something, such as len.

*WAVELET(*_n_*)*
	Range counts, frequencies, top-k and percentiles of one INT column. Beyond
	±131,072, values are rounded by up to a thousandth.

With *WEIGHT* _x_ it answers SUM(_x_) and bps in place of COUNT(\*) and pps.
SELECT \* lists its entries.

# ALERTS AND ANOMALIES

An alert watches its query's answer at each tick. A group, which is the selected
columns that hold no aggregate, fires once it has been in the answer for the FOR
time, and resolves at the first exact or estimated answer without it. A run whose
last statement is an alert prints its events.

Over a TUMBLE window, *EXPECTED(*_aggregate_*)* is the forecast from the group's
own past, and *ANOMALY(*_aggregate_*)* a score, where 1 or more is anomalous.
Both are NULL while there is too little past.

# STORED QUERIES

In a one-off query, FROM _name_ reads the stored answers of a registered query,
with their quality, and ends. Its ts is each window's last instant.

# WHAT IS PRINTED

At each tick *RSTREAM* prints the whole answer, *ISTREAM* the rows that it gained
and *DSTREAM* those that it lost. With none of them:

Plain rows with no window
	Each row, as it comes. LIMIT ends the query.

An aggregate, DISTINCT, EXCEPT or ORDER BY, with no window or SINCE
	Once, when the input ends.

An aggregate over ROWS
	After the first row, every 10,000th and the last, led by row_number.

Any other aggregate
	As RSTREAM.

Anything else
	As ISTREAM.

*OUTPUT EVERY* prints fewer answers, chosen by rows or by time. The first and
last answers are always printed.

# EXAMPLES

```
SELECT src_ip/24 AS net, SUM(len) AS bytes FROM packets [TUMBLE 10s]
WHERE port != 22 GROUP BY net ORDER BY bytes DESC LIMIT 5
```

```
DSTREAM(SELECT DISTINCT src_ip FROM packets [RANGE 1m])
```

```
SELECT dst_ip, pps FROM packets [TUMBLE 1s] SAMPLE 1 IN 1024 GROUP BY 1
```

```
CREATE SYNOPSIS sizes ON packets [TUMBLE 1m] (len) USING HISTOGRAM(64);
SELECT PERCENTILE(len, 0.99) FROM sizes
```

```
SELECT MAX(rate) FROM (SELECT bps AS rate FROM packets [TUMBLE 10ms])
[TUMBLE 1m]
```

```
CREATE STREAM ids (ts TIME PATH '@time', src IP PATH 'source/@addr')
ELEMENT 'alert';
SELECT src_ip, SUM(len) FROM packets [TUMBLE 1s]
WHERE src_ip IN (SELECT src FROM ids [RANGE 5m]) GROUP BY src_ip
```

*pktql examples* has more.

# SEE ALSO

*pktql*(1)

The manual's pages language, windows and joins have the details. It is in
/usr/share/doc/pktql, and in docs/ of the source.
