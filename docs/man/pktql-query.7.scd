pktql-query(7)

# NAME

pktql-query - the query language of pktql

# SYNOPSIS

```
SELECT (* | expression [[AS] name], ...) FROM packets [window]
[WHERE condition] [GROUP BY (expression, ... | ALL)] [HAVING condition]
[ORDER BY expression [DESC], ...] [LIMIT n]
```

# COLUMNS

*pktql fields* lists them. A field that a frame lacks is NULL. A comparison on
*host* or *port* means either end, and *!=* neither. Grouping by them counts a
packet under each of its ends.

# TYPES AND LITERALS

INT (443, 0x12, tcp), FLOAT (1.5, and durations such as 10ms, in seconds), BOOL,
TEXT ('eth0'), TIME ('2026-03-01 14:00', '03:10', '-2h'), IP (10.0.0.1, fe80::1),
PREFIX (10.0.0.0/8) and MAC (02:00:00:00:00:01). Overflow is an error, and
division by zero is NULL.

# OPERATORS AND FUNCTIONS

Arithmetic, bit operators, comparisons, AND, OR, NOT, IS NULL, IS DISTINCT FROM,
BETWEEN, IN, LIKE, CASE, CAST, COALESCE, NULLIF, ABS and ROUND are as in SQL.

_ip_ *IN* _prefix_, _ip_ *<<=* _prefix_
	Whether the address lies in the network.

_ip_*/24*, *NET(*_ip_, _v4_, _v6_*)*
	The address's network. With one length below 32, IPv6 gets /64.

# AGGREGATES

COUNT, SUM, MIN, MAX, AVG and BIT_OR, and *bps* and *pps*, the rates over the
time that was really watched. Each takes FILTER (WHERE _condition_).

# WINDOWS

none
	Everything since the start, answered at the end.

*[TUMBLE 10s]*
	Each 10 seconds.

*[RANGE 1m SLIDE 10s]*
	The last minute, every 10 seconds.

Windows are aligned to the epoch, and exclude their end. ORDER BY and LIMIT apply
to each answer. A query with no aggregate prints each packet as it comes.

# EXAMPLES

```
SELECT src_ip/24 AS net, SUM(len) AS bytes FROM packets [TUMBLE 10s]
WHERE port != 22 GROUP BY net ORDER BY bytes DESC LIMIT 5
```

# SEE ALSO

*pktql*(1)
