"""The checks of large_rows.bats: a row that is too large is a bad row, and takes no memory past --max-memory."""
import gzip
import subprocess
import sys

from tests.harness import places

from . import product

MIB = 1 << 20
MEMORY = 40  # MiB
LARGE = MEMORY * MIB
# A child's peak starts from its parent's, so the parent must be small.
MEASURE = '''import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
with open('peak', 'w') as peak:
    print(usage.ru_maxrss, file=peak)
sys.exit(os.waitstatus_to_exitcode(status))'''


def through(source, data, query, kind='--stream'):
    """The status, the rows and the messages."""
    path = product.file(gzip.compress(data, 1) if 'gzip' in source else data, 'rows')
    piped = 'pipe' in source
    command = [sys.executable, '-Sc', MEASURE, places.PKTQL, f'--max-memory={MEMORY}M', '-o', 'json', kind,
               's=-' if piped else f's={path}', query]
    done = subprocess.run(command, input=path.read_bytes() if piped else b'', capture_output=True,
                          timeout=product.PATIENCE)
    with open('peak') as peak:
        used = int(peak.read()) << 10
    assert used < MEMORY * MIB or places.BUILD.name == 'sanitize', f'{data[:40]}, {source}: {used >> 20} MiB'
    return done.returncode, product.parse(done.stdout), done.stderr.decode()


def left_out(before, large, after, words, line, query='SELECT SUM(a) AS n FROM s', total=5, sources=('pipe', 'file'),
             **options):
    for source in sources:
        status, rows, said = through(source, before + large + after, query, **options)
        assert (status, rows) == (5, [{'n': total}]), (source, before, status, rows, said)
        assert f'line {line},' in said and words in said and '1 bad row was' in said, (source, before, said)


def csv():
    large = b'1,' + b'x' * LARGE
    left_out(b'a,b\n', large, b'\n2,x\n3,y\n', '1048576 bytes', 2, sources=('pipe', 'file', 'gzip pipe', 'gzip'))
    left_out(b'a,b\r2,x\r', large, b'\r3,y\r', '1048576 bytes', 3)
    left_out(b'b,a\n', large, b'\nx,2\ny,3', '1048576 bytes', 2,
             'CREATE STREAM s (a INT, b TEXT); SELECT SUM(a) AS n FROM s')
    left_out(b'', large, b'\r\n2,x\r\n3,y', '1048576 bytes', 1,
             'CREATE STREAM s (a INT, b TEXT); SELECT SUM(a) AS n FROM s')
    left_out(b'a,b\n', (b' ' * 63 + b'\n') * (LARGE // 64), b'1\n2,x\n3,y\n', '1 field', LARGE // 64 + 2)


def lists():
    for before, after, line in [(b'192.0.2.0/24\n', b'', 2), (b'', b'192.0.2.0/24\n', 1)]:
        left_out(before, b'x' * LARGE, b'\n198.51.100.0/24\n' + after, '1048576 bytes', line,
                 'SELECT COUNT(*) AS n FROM s', 2, kind='--table')


def json():
    left_out(b'', b'x' * LARGE, b'"}\n{"a":2}\n{"a":3}\n', '1048576 bytes', 1)
    left_out(b'', b'{"a":1,"b":"%s"}' % (b'x' * LARGE), b'\n{"a":2}\n{"a":3}\n', '1 MiB', 1)
    left_out(b'[{"a":2},', b'{"a":1,"b":"%s"}' % (b'x' * LARGE), b',{"a":3}]', '1 MiB', 1)
    left_out(b'[\n', b'{"b": [\n%s  {}]}' % (b'  {"a": 1},\n' * 200_000), b',\n{"a":2},\n{"a":3}]', '1 MiB', 2)
    left_out(b'{"a":2}\n', b'{"a":1,"b":[%s0]}' % (b'0,' * 524_280), b'\n{"a":3}\n', '--max-memory', 2,
             "CREATE STREAM s (a INT, c INT PATH 'b/0'); SELECT SUM(a) AS n FROM s")
    many = b'{"a":1,"b":[%s{}]}' % (b'{},' * 300_000)
    assert through('file', many, 'SELECT a FROM s') == (0, [{'a': 1}], '')


def xml():
    top = b'<?xml version="1.0"?>\n<!DOCTYPE rows [<!ENTITY two "2">]>\n<rows>\n'
    for large in [b'<row><a>1</a><b>%s</b></row>' % (b'x' * LARGE),
                  b'<row a="1"><b><![CDATA[%s]]></b></row>' % (b'x' * LARGE),
                  b'<row a="1" b="%s" c="z"/>' % ('é&amp;'.encode() * (LARGE // 7)),
                  b'<row a="1">%s</row>' % (b'<b><c/></b>' * 200_000)]:
        left_out(top + b'<row a="2"/>\n', large, b'\n<row a="3"/></rows>', '--max-memory', 5)
        left_out(top, large, b'<row a="&two;"/><row a="3"/></rows>', '--max-memory', 4, sources=['pipe'])


def lines_after_a_first_bad_row():
    """A pipe is not read again from its top, and must still agree with the file."""
    large = b'x\n' * (5 * MIB)
    for data in [b'a,b\n1\n\n2,x\n3\n', b'[{"a"},\n  {"a":1}, {"a":2,},\n{"a":3}]',
                 b'<a/>\n<rows>\n<r><b>%s</b></r>\n<r a="1"/>\n<r a="2"></x>' % large,
                 b'<r>\n<r a="1"/><r b="%s"/>\n<r a="2"></x>' % large]:
        status, rows, said = through('file', data, 'SELECT a FROM s')
        assert rows and said.count(', line ') == 2, said
        piped = through('pipe', data, 'SELECT a FROM s')
        product.same(piped, (status, rows, said.replace('l: rows', 'l: standard input')))


def no_columns():
    """Where no columns can be found, the error names the limit."""
    for data, words in [(b'{"Records":[%s{}]}\n' % (b'{"a":1},' * (LARGE // 8)), '1 MiB'),
                        (b'x' * LARGE + b'\n1\n', '1048576 bytes'), (b' ' * LARGE, '1048576 bytes'),
                        (b'<rows><!--%s--></rows>' % (b'x' * LARGE), 'MiB'),
                        (b'<rows>' + b'\n' * LARGE, 'MiB'), (b'<rows a="%s">' % (b'x' * LARGE), 'MiB'),
                        (b'<rows><row %s/></rows>' % b' '.join(b'a%d=""' % n for n in range(500_000)), '8,192'),
                        (b'<rows>%s</rows>' % b''.join(b'<r><a><n%d/></a></r>' % n for n in range(200_000)), 'names')]:
        for source in ('pipe', 'file'):
            status, _, said = through(source, data, 'SELECT COUNT(*) FROM s')
            assert status == 1 and words in said, (source, data[:40], status, said)
