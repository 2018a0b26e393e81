"""Checks that programs call nothing that glibc gained after 2.34, which RHEL 9 has: glibc.py PROGRAM..."""
import re
import subprocess
import sys

OLDEST = (2, 34)
SYMBOL = re.compile(r' (\w+)@+GLIBC_(\d+)\.(\d+)')


def symbols(path, which):
    listing = subprocess.check_output(['nm', '--dynamic', which, path], text=True)
    return [(name, (int(major), int(minor))) for name, major, minor in SYMBOL.findall(listing)]


def main():
    """A newer glibc gives some old functions a new version, or a name for C23. Built with 2.34, those are the old."""
    libraries = [subprocess.check_output(['gcc', f'-print-file-name={name}'], text=True).strip()
                 for name in ('libc.so.6', 'libm.so.6')]
    old = {name for library in libraries for name, version in symbols(library, '--defined-only') if version <= OLDEST}
    sys.exit('\n'.join(f'{program} calls {name}(), which needs glibc {version[0]}.{version[1]}'
                       for program in sys.argv[1:] for name, version in symbols(program, '--undefined-only')
                       if version > OLDEST and name.removeprefix('__isoc23_') not in old) or None)


if __name__ == '__main__':
    main()
