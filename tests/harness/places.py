"""Where things are."""
import os
import pathlib

ROOT = pathlib.Path(__file__).resolve().parents[2]
BUILD = pathlib.Path(os.environ.get('PKTQL_BUILD', ROOT / 'build'))
PKTQL = BUILD / 'pktql'
CAPTURES = ROOT.parent / 'shared/captures'

# The servers that `make` unpacked come before any that the host has.
os.environ['PATH'] = f'{BUILD}/unpacked/bin:{os.environ["PATH"]}'
