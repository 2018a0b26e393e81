"""A daemon with folders and a hook of its own, on the test link."""
import csv
import io
import os
import pathlib
import re
import signal
import subprocess
import time
import typing

from tests.harness import lab, places

PATIENCE = 400  # seconds
# The history turns cold while the test runs.
CONFIG = 'shed_above = never\nmax_memory = 256M\nhot_history = 20s\n'


class Fault(Exception):
    pass


def wait_for(what, condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise Fault(f'gave up waiting until {what}')
        time.sleep(0.2)


class Usage(typing.NamedTuple):
    memory: int  # bytes outside the kernel's tables, which have a budget and follow the traffic
    descriptors: int
    threads: int
    bpf_mappings: int
    pins: int


class Service:
    def __init__(self, name, mode, folder, build=places.BUILD):
        self.name, self.mode, self.folder, self.build, self.process = name, mode, folder / name, build, None
        self.environment = os.environ | {'PKTQL_RUNTIME_DIR': str(self.folder / 'run'),
                                         'PKTQL_STATE_DIR': str(self.folder / 'state')}
        self.log, self.stalls = self.folder / 'log', 0

    def __enter__(self):
        self.folder.mkdir()
        (self.folder / 'pktqld.conf').write_text(CONFIG)
        self.attach()
        return self

    def attach(self):
        self.run('pktql-load', 'attach', lab.WATCHED, '-Q', 'in', '--mode', self.mode)

    def __exit__(self, kind, *_):
        if self.process:
            self.process.kill()
            self.process.wait()
        if kind and self.log.exists():
            print(f'The end of the log of {self.name}:', *self.log.read_text().splitlines()[-15:], sep='\n    ')
        self.run('pktql-load', 'detach', '--all')

    def spawn(self, program, *arguments, **streams):
        return subprocess.Popen([self.build / program, *arguments], env=self.environment, text=True, **streams)

    def run(self, program, *arguments):
        done = subprocess.run([self.build / program, *arguments], env=self.environment, text=True,
                              capture_output=True, timeout=PATIENCE)
        if done.returncode:
            raise Fault(f'{self.name}: {program} {" ".join(arguments)}: status {done.returncode}: {done.stderr}')
        return done.stdout

    def ask(self, *arguments):
        return list(csv.DictReader(io.StringIO(self.run('pktql', *arguments, '-o', 'csv'))))

    def launch(self):
        with self.log.open('a') as log:
            self.process = self.spawn('pktqld', '--config', self.folder / 'pktqld.conf', stderr=log)

    def check_alive(self):
        if self.process.poll() is not None:
            raise Fault(f'{self.name} ended by itself, with status {self.process.returncode}')

    def is_ready(self):
        self.check_alive()
        return not self.spawn('pktql', 'ls', stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).wait(PATIENCE)

    def start(self):
        self.launch()
        wait_for(f'{self.name} is ready', self.is_ready)

    def kill(self):
        """A kill while the store is stalled, as it can be on a busy host, rightly leaves a gap. So that is waited out,
        and the daemon is frozen while its log is read."""
        self.check_alive()
        self.process.send_signal(signal.SIGSTOP)
        while (stalls := self.log.read_text().count('has not finished a commit in time')) > self.stalls:
            self.stalls = stalls
            self.process.send_signal(signal.SIGCONT)
            wait_for(f'{self.name} stores again', self.is_storing)
            self.settle()
            self.process.send_signal(signal.SIGSTOP)
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.check_alive()
        self.process.terminate()
        if status := self.process.wait(PATIENCE):
            raise Fault(f'{self.name} answered SIGTERM with status {status}')

    def status(self):
        return {(row['kind'], row['name']): row for row in self.ask('status')}

    def batch(self):
        return int(self.status()['daemon', 'batch']['value'])

    def settle(self):
        """Until all that happened before now has been merged and stored, and its tables' successors too."""
        wanted = self.batch() + 3
        wait_for(f'{self.name} has switched', lambda: self.batch() >= wanted)

    def is_storing(self):
        return self.is_ready() and self.status()['store', 'failed_commits']['detail'] == 'storing'

    def is_attached(self):
        return not self.status()['interface', lab.WATCHED]['detail'].startswith('not attached')

    def usage(self):
        process = pathlib.Path(f'/proc/{self.process.pid}')
        status = (process / 'status').read_text()
        memory, threads = (int(re.search(rf'^{name}:\s*(\d+)', status, re.MULTILINE)[1])
                           for name in ('RssAnon', 'Threads'))
        return Usage(memory * 1024, len(os.listdir(process / 'fd')), threads,
                     (process / 'maps').read_text().count('bpf-map'), len(os.listdir(self.folder / 'run/bpf')))
