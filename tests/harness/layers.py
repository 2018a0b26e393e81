"""Checks that includes run only down the layers that docs/architecture.md describes: layers.py FILE..."""
import pathlib
import re
import sys

# Lowest first. A folder may use itself and any lower layer, but no folder beside it.
LAYERS = [
    ['bpf'],
    ['cql/types'],
    ['cql/syntax'],
    ['cql/plan'],
    ['cql/emit', 'cql/exec'],
    ['cql/upgrade'],
    ['userspace/system'],
    ['userspace/kernel', 'userspace/input', 'userspace/output', 'userspace/store', 'userspace/control'],
    ['userspace/engine', 'userspace/whois'],
    ['userspace/session'],
    ['userspace/daemon', 'userspace/export', 'userspace/client', 'userspace/top'],
    ['tools'],
    ['tests'],
]
HEIGHTS = {folder: height for height, layer in enumerate(LAYERS) for folder in layer}
# The language does no I/O and makes no system calls.
WORLDLY = re.compile(r'unistd\.h|fcntl\.h|signal\.h|syslog\.h|err\.h|bpf/.*|sys/(?!types\.h|param\.h|socket\.h).*')
# It makes a system call for every layer of userspace/, which have only cql/ below them all. cql/ itself may not use it.
FOR_USERSPACE = 'cql/types/secure_random.h'
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])(.*?)[">]')


def folder_of(path):
    return next((folder for folder in HEIGHTS if path.startswith(folder + '/')), None)


def objection(user, quote, header):
    if user.startswith('cql/') and (header == FOR_USERSPACE or quote == '<' and WORLDLY.fullmatch(header)):
        return 'cql/ must not touch the system'
    if quote == '<':
        return None
    used = folder_of(header)
    if not used or '..' in header:
        return 'name a header by its path from the root'
    return None if used == user or HEIGHTS[used] < HEIGHTS[user] else f'{user}/ may not use {used}/'


def objections(path):
    user = folder_of(path)
    if not user:
        yield f'{path}: its folder is in no layer'
        return
    for number, line in enumerate(pathlib.Path(path).read_text().splitlines(), 1):
        if (include := INCLUDE.match(line)) and (why := objection(user, *include.groups())):
            yield f'{path}:{number}: {include[2]}: {why}'


if __name__ == '__main__':
    sys.exit('\n'.join(found for path in sys.argv[1:] if path != FOR_USERSPACE for found in objections(path)) or None)
