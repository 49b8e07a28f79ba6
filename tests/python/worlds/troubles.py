"""An environment that fails when it finds a file called `trouble`, in the way that the file names."""

import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path

from games import Game

print("on import", flush=True)


class Troubled(Game):
    length, steps, is_seeded, is_lasting = 20, 0, True, False

    def __init__(self, home, **settings):
        super().__init__(**settings)
        self.home = Path(home)
        (self.home / f"pid-{os.getpid()}").touch()

    def reset(self, seed=None, options=None):
        os.write(1, b"\x00\x01 on reset\n")
        assert sys.stdin.read() == ""
        return super().reset(seed if self.is_seeded else None)

    def step(self, actions):
        self.steps += 1
        is_due = self.age == 7 and (self.is_lasting or self.steps > 100)
        if is_due and (trouble := self.take_trouble()):
            getattr(self, trouble)()
        return super().step(actions)

    def take_trouble(self):
        claimed = self.home / f"taken-{os.getpid()}"
        try:
            (os.link if self.is_lasting else os.rename)(self.home / "trouble", claimed)
        except OSError:
            return None
        return claimed.read_text()

    def raising(self):
        raise ZeroDivisionError("the lake is empty")

    def hanging(self):
        helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        (self.home / f"pid-{helper.pid}").touch()
        (self.home / "hangs").touch()
        # This keeps the interpreter's lock, as compiled code can.
        while True:
            ctypes.PyDLL(None).sleep(600)

    def dying(self):
        ctypes.string_at(0)

    def exiting(self):
        sys.exit(0)

    def dawdling(self):
        (self.home / "hangs").touch()
        time.sleep(1)
