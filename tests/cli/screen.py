"""A pseudo-terminal, and enough of an emulator to tell what a person would see on it."""
import os
import re
import select
import termios
import time

from . import product


class Screen:
    def __init__(self, rows=24, columns=80):
        self.rows, self.columns = rows, columns
        self.master, self.terminal = os.openpty()
        termios.tcsetwinsize(self.terminal, (rows, columns))
        self.received = b''

    def lines(self):
        """With those that scrolled away, which the cursor cannot reach."""
        lines, row, column = [''], 0, 0
        for token in re.findall(r'\x1b\[[AK]|.', self.received.decode(), re.DOTALL):
            if token == '\n' or (column == self.columns and token.isprintable()):
                row, column = row + 1, column if token == '\n' else 0
                lines += [''] * (row + 1 - len(lines))
            if token == '\r':
                column = 0
            elif token == '\x1b[A':
                row = max(row - 1, len(lines) - self.rows, 0)
            elif token == '\x1b[K':
                lines[row] = lines[row][:column]
            elif token != '\n':
                lines[row] = lines[row][:column].ljust(column) + token + lines[row][column + 1:]
                column += 1
        return '\n'.join(line.rstrip() for line in lines).rstrip().splitlines()

    def receive(self):
        """Whether anything came in a short while."""
        ready = select.select([self.master], [], [], 0.1)[0]
        self.received += os.read(self.master, 65536) if ready else b''
        return bool(ready)

    def wait_for(self, pattern, meanwhile=lambda: None):
        deadline = time.monotonic() + product.PATIENCE
        while not re.search(pattern, '\n'.join(self.lines())):
            assert time.monotonic() < deadline, f'{pattern} never showed: {self.received[-2000:]}'
            meanwhile()
            self.receive()

    def after(self, process):
        while process.poll() is None:
            self.receive()
        while self.receive():
            pass
        return self.lines()
