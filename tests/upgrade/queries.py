"""What the recorded store defines, and what each query must answer, in SQLite's SQL.

The tables `sent` and `logins` have a row for each packet sent and each row fed. `recent` is the part of `sent` that a
sliding window still holds, and `history` is the query's own stored answers.

record.py registers the CQL with the released programs. Changing it has no effect until the store is recorded again.
"""
import typing


class Query(typing.NamedTuple):
    cql: str
    wanted: str
    history: str = ''  # the same rows from its stored answers; without this, they are its latest answer


TABLES = {'customers.csv': 'prefix,customer\n198.18.0.0/16,wide\n198.18.1.0/24,narrow\n2001:db8::/32,six\n',
          'services.csv': 'number,service\n443,https\n53,dns\n22,ssh\n',
          'bands.csv': 'low,high,band\n0,499,small\n500,9000,large\n'}
CONFIG = 'max_memory = 512M\nmax_history = 16M\n' + ''.join(f'table.{name[:-4]} = {name}\n' for name in TABLES)
BAND = "CASE WHEN len < 500 THEN 'small' ELSE 'large' END"
CUSTOMER = "CASE WHEN src_ip LIKE '198.18.1.%' THEN 'narrow' WHEN src_ip LIKE '198.18.%' THEN 'wide' ELSE 'six' END"
SERVICE = "CASE dst_port WHEN 443 THEN 'https' WHEN 53 THEN 'dns' WHEN 22 THEN 'ssh' END"
SUMS = 'COUNT(*) AS n, SUM(len) AS bytes'
BY_SOURCE = f'SELECT src_ip, {SUMS} FROM sent GROUP BY 1'
SUMMED = 'SELECT src_ip, SUM(n), SUM(bytes) FROM history GROUP BY 1'
EACH_SECOND = f'SELECT src_ip, {SUMS} FROM packets [TUMBLE 1s] GROUP BY src_ip'
MEDIAN = 'SELECT len FROM sent ORDER BY len LIMIT 1 OFFSET (SELECT (COUNT(*) - 1) / 2 FROM sent)'
BUSY = 30  # packets from one source, at which `busy` fires; two sources reach it only with those of both runs


def same_in_sql(text):
    return Query(text, text.replace('packets [RANGE 10m]', 'recent').replace('packets', 'sent'))


DEFINITIONS = {
    'logins': 'CREATE STREAM logins (src IP, name TEXT, seconds FLOAT)',
    'web': 'CREATE VIEW web AS SELECT src_ip, len FROM packets WHERE dst_port = 443',
    'quiet': 'CREATE ALERT quiet AS SELECT COUNT(*) AS n FROM packets [TUMBLE 250ms] HAVING n = 0',
    'busy': f'CREATE ALERT busy AS SELECT src_ip, COUNT(*) AS n FROM packets GROUP BY src_ip HAVING n >= {BUSY}',
    'forecast': 'SELECT COUNT(*) AS n, EXPECTED(COUNT(*)) AS expected, ANOMALY(COUNT(*)) AS score '
                'FROM packets [TUMBLE 100ms]',
    'totals': f'CREATE VIEW totals AS SELECT src_ip, {SUMS} FROM packets GROUP BY src_ip',
    'sampled': 'SELECT COUNT(*) AS n FROM packets SAMPLE 1 IN 4',
    'sampled_median': 'SELECT COUNT(*) AS n, PERCENTILE(len, 0.5) AS median FROM packets SAMPLE 1 IN 4',
    'hourly': f'SELECT src_ip, {SUMS} FROM packets [TUMBLE 1h] GROUP BY src_ip',
    'flow_records': 'SELECT src_ip, dst_ip, proto, src_port, dst_port, COUNT(*) AS packets, SUM(ip_len) AS ip_bytes '
                    'FROM packets [TUMBLE 250ms] GROUP BY ALL',
}

# Each has room for every value, so its entries are the true counts.
SYNOPSES = {
    'heavy': Query('CREATE SYNOPSIS heavy ON packets (src_ip) WEIGHT len USING COUNTING(500)',
                   'SELECT src_ip, SUM(len), 1 AS one_in FROM sent GROUP BY 1'),
    'ports': Query('CREATE SYNOPSIS ports ON packets (proto, dst_port) USING CONCISE(100)',
                   'SELECT proto, dst_port, COUNT(*), 1 AS one_in FROM sent GROUP BY 1, 2'),
    'buckets': Query('CREATE SYNOPSIS buckets ON packets (proto) USING HISTOGRAM(64)',
                     'SELECT proto, COUNT(*), 0 AS slack FROM sent GROUP BY 1'),
    'shape': Query('CREATE SYNOPSIS shape ON packets (proto) USING WAVELET(256)',
                   'SELECT proto, COUNT(*), 0 AS slack, 1 AS span FROM sent GROUP BY 1'),
}

# These are in queries.d.
FILED = {
    'filed_seconds': Query(EACH_SECOND, BY_SOURCE, SUMMED),
    'filed_total': same_in_sql(f'SELECT proto, {SUMS} FROM packets GROUP BY proto'),
}

ADDED = {
    'senders': Query(EACH_SECOND, BY_SOURCE, SUMMED),
    'ssh': Query('SELECT src_ip, src_port, len FROM packets WHERE dst_port = 22',
                 'SELECT src_ip, src_port, len FROM sent WHERE dst_port = 22',
                 'SELECT src_ip, src_port, len FROM history'),
    'new_hosts': Query('ISTREAM(SELECT DISTINCT src_ip FROM packets)', 'SELECT DISTINCT src_ip FROM sent',
                       'SELECT src_ip FROM history'),
    'total': same_in_sql(f'SELECT {SUMS}, MIN(len) AS least, MAX(len) AS most, AVG(len) AS mean FROM packets'),
    'by_flow': same_in_sql(f'SELECT src_ip, dst_ip, proto, src_port, dst_port, {SUMS} FROM packets '
                           'GROUP BY 1, 2, 3, 4, 5'),
    'filtered': same_in_sql('SELECT proto, COUNT(*) FILTER (WHERE len > 1000) AS large, SUM(len * 0.5) AS half '
                            'FROM packets WHERE len > 90 GROUP BY proto HAVING COUNT(*) > 5'),
    'top': same_in_sql(f'SELECT src_ip, {SUMS} FROM packets GROUP BY src_ip ORDER BY bytes DESC LIMIT 3'),
    'ends': Query('SELECT host, COUNT(*) AS n FROM packets GROUP BY host',
                  'SELECT ip, COUNT(*) FROM (SELECT src_ip AS ip FROM sent UNION ALL SELECT dst_ip FROM sent) '
                  'GROUP BY 1'),
    'peers': same_in_sql('SELECT proto, COUNT(DISTINCT src_ip) AS sources FROM packets GROUP BY proto'),
    'pairs': same_in_sql('SELECT COUNT(*) AS n FROM (SELECT DISTINCT src_ip, dst_port FROM packets)'),
    'median': Query('SELECT PERCENTILE(len, 0.5) AS median FROM packets', MEDIAN),
    'nested': same_in_sql('SELECT MAX(n) AS most, COUNT(*) AS sources '
                          'FROM (SELECT src_ip, COUNT(*) AS n FROM packets GROUP BY src_ip)'),
    'never_dns': same_in_sql('SELECT COUNT(*) AS n FROM '
                             '(SELECT src_ip FROM packets EXCEPT SELECT src_ip FROM packets WHERE dst_port = 53)'),
    'viewed': Query(f'SELECT src_ip, {SUMS} FROM web GROUP BY src_ip',
                    f'SELECT src_ip, {SUMS} FROM sent WHERE dst_port = 443 GROUP BY 1'),
    'billed': Query(f'SELECT customer, {SUMS} FROM packets JOIN customers ON src_ip <<= prefix GROUP BY customer',
                    f'SELECT {CUSTOMER}, {SUMS} FROM sent GROUP BY 1'),
    'served': Query(f'SELECT service, {SUMS} FROM packets LEFT JOIN services ON dst_port = number GROUP BY service',
                    f'SELECT {SERVICE}, {SUMS} FROM sent GROUP BY 1'),
    'sessions': same_in_sql('SELECT name, COUNT(*) AS n, SUM(seconds) AS spent FROM logins GROUP BY name'),
    'by_user': same_in_sql(f'SELECT name, {SUMS} FROM packets JOIN logins ON src_ip = src GROUP BY name'),
    'logged_in': same_in_sql(f'SELECT {SUMS} FROM packets WHERE src_ip IN (SELECT src FROM logins)'),
    'sliding': same_in_sql(f'SELECT src_ip, {SUMS}, MAX(len) AS most FROM packets [RANGE 10m] GROUP BY src_ip'),
    'sliding_peers': same_in_sql('SELECT proto, COUNT(DISTINCT len) AS n FROM packets [RANGE 10m] GROUP BY proto'),
    'last_rows': Query(f'SELECT {SUMS} FROM packets [ROWS 400] OUTPUT EVERY 1s',
                       f'SELECT {SUMS} FROM (SELECT len FROM sent ORDER BY rowid DESC LIMIT 400)'),
    'extremes': same_in_sql('SELECT name, MIN(seconds) AS least, MAX(seconds) AS most, MAX(name) AS last, '
                            'AVG(seconds) AS mean FROM logins GROUP BY name'),
    'halves': same_in_sql('SELECT proto, COUNT(DISTINCT len) AS sizes, SUM(len * 0.5) AS half, MAX(len * 0.5) AS most '
                          'FROM packets GROUP BY proto'),
    'variance': Query('SELECT STDDEV(len) * STDDEV(len) AS variance FROM packets',
                      'SELECT (SUM(len * len) - 1.0 * SUM(len) * SUM(len) / COUNT(*)) / (COUNT(*) - 1) FROM sent'),
    'most_peers': same_in_sql('SELECT COUNT(DISTINCT len) AS n FROM packets GROUP BY src_ip ORDER BY n DESC LIMIT 3'),
    'largest': same_in_sql('SELECT len FROM packets ORDER BY len DESC LIMIT 5'),
    'of_seconds': Query(f'SELECT src_ip, SUM(n) AS n, SUM(bytes) AS bytes FROM ({EACH_SECOND}) [RANGE UNBOUNDED] '
                        'GROUP BY src_ip', BY_SOURCE),
    'of_filled': Query('SELECT proto, SUM(n) AS n FROM (SELECT proto, COUNT(*) AS n FROM packets [TUMBLE 1s] '
                       'GROUP BY proto FILL) [RANGE UNBOUNDED] GROUP BY proto',
                       'SELECT proto, COUNT(*) FROM sent GROUP BY 1'),
    'announced': Query('SELECT COUNT(*) AS n FROM (ISTREAM(SELECT DISTINCT src_ip, len FROM packets))',
                       'SELECT COUNT(*) FROM (SELECT DISTINCT src_ip, len FROM sent)'),
    'wrapped': Query('SELECT * FROM totals', BY_SOURCE),
    'banded': Query(f'SELECT band, {SUMS} FROM packets JOIN bands ON len BETWEEN low AND high GROUP BY band',
                    f'SELECT {BAND}, {SUMS} FROM sent GROUP BY 1'),
    'named': Query('SELECT src_ip, customer, COUNT(*) AS n FROM packets JOIN customers ON src_ip <<= prefix '
                   'GROUP BY src_ip, customer OUTPUT EVERY 1s',
                   f'SELECT src_ip, {CUSTOMER}, COUNT(*) FROM sent GROUP BY 1'),
    'both': same_in_sql('SELECT COUNT(*) AS n FROM packets UNION ALL SELECT COUNT(*) FROM logins'),
    # The released version left out packets that are not IP. None is sent.
    'revised': Query('SELECT COUNT(*) AS n FROM packets WHERE NOT tcp', 'SELECT COUNT(*) FROM sent WHERE proto != 6'),
    'revised_peers': Query('SELECT COUNT(DISTINCT len) AS n FROM packets WHERE NOT tcp',
                           'SELECT COUNT(DISTINCT len) FROM sent WHERE proto != 6'),
}

# It is removed after the first round of traffic.
REMOVED = {'removed': Query(EACH_SECOND, f'SELECT src_ip, {SUMS} FROM sent WHERE round = 1 GROUP BY 1', SUMMED)}

CHECKED = FILED | ADDED | SYNOPSES | REMOVED
REGISTERED = DEFINITIONS | {name: query.cql for name, query in (FILED | ADDED | SYNOPSES).items()}
