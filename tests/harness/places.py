"""Where things are."""
import os
import pathlib

ROOT = pathlib.Path(__file__).resolve().parents[2]
BUILD = pathlib.Path(os.environ.get('PKTQL_BUILD', ROOT / 'build'))
PKTQL = BUILD / 'pktql'
CAPTURES = ROOT.parent / 'shared/captures'
