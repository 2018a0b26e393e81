"""Finds the queries in the manual's code blocks: whole blocks of them, and those quoted in commands."""
import re
import shlex

from tests.harness import places

from . import product

START = r'(?:--.*\n)*(?:SELECT|WITH|CREATE|[IDR]STREAM)\b'
QUOTED = '|'.join([f"'{START}[^']*'", rf'"{START}(?:[^"\\]|\\.)*"'])  # for the shell

# The columns of the streams and tables that examples read from a file without declaring them.
UNDECLARED = {
    'hosts': 'ip IP, name TEXT',
    'ids': 'ts TIME, src IP, rule TEXT',
    'logins': 'ts TIME, src IP, ok BOOL',
    'ranges': 'first IP, last IP, country TEXT',
    's': 'ts TIME, value FLOAT',
    'senders': 'ts TIME, src_ip IP, bytes INT',
    'services': 'port INT, service TEXT',
}
# The headers of those that must be tables, as a longest match needs.
TABLES = {'customers': 'prefix,customer', 'geo': 'prefix,country,asn,org', 'owners': 'prefix,org,country'}


def queries(page):
    for language, block in re.findall(r'^```(\w*)\n(.*?)^```', page.read_text(encoding='utf-8'), re.M | re.S):
        if language == 'clickhouse':
            continue
        if re.match(START, block):
            yield block
        else:
            for quoted in re.finditer(QUOTED, block):
                yield shlex.split(quoted[0])[0]


def completed(query, declared):
    """With the definitions that it relies on before it."""
    own = {match[1]: match[0] for match in re.finditer(r'CREATE (?:STREAM|VIEW) (\w+)[^;]*', query)}
    needed = [text for name, text in declared.items() if name not in own and re.search(rf'\b{name}\b', query)]
    declared.update(own)
    return ';\n'.join([*needed, query])


def every_query():
    pages = [places.ROOT / 'README.md', *places.ROOT.glob('docs/*.md'), *places.ROOT.glob('docs/man/*.scd')]
    found = {page.name: list(queries(page)) for page in pages}
    assert found['README.md'] and found['language.md'] and found['pktql.1.scd'] and found['pktql-query.7.scd']
    tables = [f'--table={name}={product.file(header.encode(), name)}' for name, header in TABLES.items()]
    for texts in found.values():
        declared = {name: f'CREATE STREAM {name} ({columns})' for name, columns in UNDECLARED.items()}
        for query in texts:
            product.run('check', *tables, '--', completed(query, declared))
