"""Running pktql: on a file, or on a silent link whose attached program is given frames by BPF_PROG_TEST_RUN."""
import json
import pathlib
import re
import signal
import struct
import subprocess
import tempfile
import zlib

from tests.harness import lab, places

from . import answers

PATIENCE = 120  # seconds
HOOKS = {'xdp': ['--mode', 'xdp', '-Q', 'in'], 'tc': ['--mode', 'tc', '-Q', 'in'], 'tc-out': ['-Q', 'out']}


def takes(hook, frame):
    """Test runs refuse runts and what outgrows their buffers; at tc, recent kernels refuse a cut IP header too."""
    if hook == 'xdp':
        return 14 <= len(frame) <= 65535
    return {b'\x08\x00': 34, b'\x86\xdd': 54}.get(frame[12:14], 14) <= len(frame) <= 3500


def command(query, folder, program=places.PKTQL, output='json'):
    """A long query does not fit in one argument."""
    path = pathlib.Path(folder, 'query.cql')
    path.write_text(query, encoding='utf-8')
    return [program, '-o', output, '-f', path]


def check_status(status, messages):
    if status:
        raise answers.Mismatch(f'exit status {status}: {messages.strip()[-1500:]}')


def on_files(query, options, program=places.PKTQL):
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(command(query, folder, program) + options, capture_output=True, encoding='utf-8',
                              timeout=PATIENCE)
    check_status(done.returncode, done.stderr)
    return answers.parse(done.stdout)


def attached_program(process, hook):
    """Its id: in the process's link, or in a clsact filter where the kernel has no tcx."""
    for path in pathlib.Path(f'/proc/{process.pid}/fdinfo').iterdir():
        if found := re.search(r'^link_type:.*^prog_id:\s*(\d+)', path.read_text(), re.MULTILINE | re.DOTALL):
            return found[1]
    filters = subprocess.check_output(['tc', '-json', 'filter', 'show', 'dev', lab.WATCHED,
                                       'egress' if hook == 'tc-out' else 'ingress'])
    return next(str(entry['options']['prog']['id']) for entry in json.loads(filters) if 'options' in entry)


def on_hook(query, hook, frames, options=(), program=None, inject=()):
    """Half of all queries run with the code for tables that have many keys: see crowded.c."""
    program = program or (places.BUILD / 'tests/oracle/crowded' if zlib.crc32(query.encode()) % 2 else places.PKTQL)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile('w+', encoding='utf-8') as output:
        options = ['-i', lab.WATCHED, '-d', f'{PATIENCE}s', *HOOKS[hook], *options]
        with subprocess.Popen(command(query, folder, program) + options, stdout=output, stderr=subprocess.PIPE,
                              encoding='utf-8') as process:
            try:
                listening, messages = lab.await_listening(process)
                if listening:
                    subprocess.run([places.BUILD / 'tests/tools/inject', attached_program(process, hook), lab.WATCHED,
                                    *inject],
                                   input=b''.join(struct.pack('=I', len(frame)) + frame for frame in frames),
                                   check=True)
                    process.send_signal(signal.SIGINT)
                process.wait(PATIENCE)
            finally:
                process.kill()
            check_status(process.returncode, messages + process.stderr.read())
        output.seek(0)
        return answers.without_quality(answers.parse(output.read()))
