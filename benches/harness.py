"""Runs the release build of macm, and holds results against their targets."""

import csv
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("MACM_DATA", ROOT.parent / "shared/data")) / "causal"
# Defaults and baselines are tuned on seeds from 1000, and results are reported on these.
SEEDS = range(1, 6)
TUNING_SEED = 1000


@dataclass
class Run:
    summary: dict[str, Any]
    status: dict[str, Any]
    rows: list[dict[str, str]]
    process_seconds: float
    peak_megabytes: float

    def column(self, name: str) -> list[float]:
        return [float(row[name]) for row in self.rows]

    def steps_to(self, name: str, level: float) -> float:
        """The steps after which a column first reaches `level`."""
        reached = (float(row["env_steps"]) for row in self.rows if float(row[name]) >= level)
        return next(reached, math.inf)


@cache
def binary() -> Path:
    """The program in MACM_BINARY, or else a fresh build."""
    if "MACM_BINARY" in os.environ:
        return Path(os.environ["MACM_BINARY"])
    subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=ROOT, check=True)
    return ROOT / "target/release/macm"


def measure(command: Sequence[str | Path]) -> tuple[Any, float, float]:
    """The JSON on a command's last lines, its seconds, and its peak memory in MB."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        out.seek(0)
        log.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{log.read()}")
        text = out.read()
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return json.loads(text[text.index("{") :]), seconds, usage.ru_maxrss * bytes_per_unit / 1e6


def macm(*arguments: str | Path) -> tuple[Any, float, float]:
    return measure([binary(), *arguments, "--json"])


def resident_megabytes(root: int) -> dict[int, float]:
    """The memory of a process and of each of its children, by their ids."""
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,rss="], text=True)
    rows = (map(int, line.split()) for line in table.splitlines())
    return {pid: size * 1024 / 1e6 for pid, parent, size in rows if root in (pid, parent)}


def run(
    topology: str,
    seed: int,
    settings: str = "",
    threads: int | None = None,
    nodes: int | None = None,
    out: Path | None = None,
) -> Run:
    """Runs a bundled topology with `settings`, which are KEY=VALUE words. It is kept only in `out`."""
    with tempfile.TemporaryDirectory() as scratch:
        out = out or Path(scratch)
        command: list[str | Path] = [binary(), "run", ROOT / f"topologies/{topology}.toml"]
        command += ["--json", "--out", out, "--seed", str(seed)]
        command += ["--threads", str(threads)] if threads else []
        command += ["--nodes", str(nodes)] if nodes else []
        command += [f"--set={setting}" for setting in settings.split()]
        summary, seconds, megabytes = measure(command)
        status = json.loads((out / "status.json").read_text())
        with open(out / "progress.csv", newline="") as file:
            return Run(summary, status, list(csv.DictReader(file)), seconds, megabytes)


def run_all(topology: str, jobs: Iterable[tuple[int, str]]) -> list[Run]:
    """Runs pairs of a seed and settings, one to a core, without the tests that nobody reads."""
    binary()

    def one(job: tuple[int, str]) -> Run:
        return run(topology, job[0], f"eval.points=1 eval.baselines=false {job[1]}", threads=1)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(one, jobs))


def runs(topology: str, settings: str, seeds: Iterable[int] = SEEDS) -> list[Run]:
    return run_all(topology, ((seed, settings) for seed in seeds))


def spread(values: Iterable[float], digits: int = 0) -> str:
    """The median, then the least and the greatest."""
    low, *_, high = ordered = sorted(values)
    return "{:,.{d}f} ({:,.{d}f} to {:,.{d}f})".format(
        statistics.median(ordered), low, high, d=digits
    )


class Targets:
    def __init__(self) -> None:
        self.missed = 0

    def check(self, is_met: bool, text: str) -> None:
        self.missed += not is_met
        print(f"{'met   ' if is_met else 'MISSED'} {text}", flush=True)

    def note(self, text: str) -> None:
        print(f"       {text}", flush=True)

    def exit(self) -> None:
        sys.exit(1 if self.missed else 0)
