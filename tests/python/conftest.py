"""These tests need the wheel installed, or MACM_BINARY and `python` on PYTHONPATH."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

BINARY = os.environ.get("MACM_BINARY", str(Path(sys.executable).with_name("macm")))
WORLDS = Path(__file__).with_name("worlds")
sys.path.insert(0, str(WORLDS))
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


class Sandbox:
    def __init__(self, path):
        self.path = path
        shutil.copytree(WORLDS, path, dirs_exist_ok=True)

    def topology(self, make, lines="", steps=12_000):
        (self.path / "own.toml").write_text(
            f"[env]\nname = 'pettingzoo'\nmake = '{make}'\n{lines}\n"
            f"[run]\nsteps = {steps}\nreplicas = 16\nrollout = 16\n[eval]\npoints = 1\nbaselines = false\n"
        )

    def command(self, line):
        """Words with `=`, other than options, are passed to `--set`."""
        words = (f"--set={own}" if "=" in own and own[0] != "-" else own for own in line.split())
        return [BINARY, *words]

    def call(self, line, **options):
        return subprocess.run(
            self.command(line),
            cwd=self.path,
            capture_output=True,
            check=False,
            text=True,
            timeout=300,
            **options,
        )

    def start(self, line, **options):
        return subprocess.Popen(
            self.command(line), cwd=self.path, stderr=subprocess.PIPE, text=True, **options
        )

    def json(self, line):
        result = self.call(f"{line} --json")
        assert result.returncode == 0, result.stderr
        self.log = result.stderr
        return json.loads(result.stdout)

    def train(self, make, settings="", lines="", steps=12_000, out="out"):
        self.topology(make, lines, steps)
        return self.json(f"run own.toml --out {out} {settings}")

    def refuses(self, line, *expected, code=2):
        result = self.call(line)
        assert result.returncode == code and all(own in result.stderr for own in expected), (
            result.stderr
        )

    def rows(self, name):
        with open(self.path / name, newline="") as file:
            return list(csv.DictReader(file))


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path)
