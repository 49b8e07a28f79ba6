"""What the suites that need Docker or root have in common."""

import csv
import json
import os
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MACM = os.environ.get("MACM_BINARY", ROOT / "target/debug/macm")
# Large enough to be cut into three regions, and long enough to be disturbed.
TOPOLOGY = """
env = { name = "traffic", rows = 10, columns = 10, horizon = 40 }
learner = { hidden = [8], epochs = 1 }
run = { steps = 76_800, replicas = 4, snapshot_seconds = 2 }
model = { rows = 512 }
eval = { episodes = 2, points = 50, baselines = false }
"""


def sh(*command, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, check=False, text=True, **options
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def wait_for(what, probe, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.05)
    return found


def status(run):
    path = run / "status.json"
    return json.loads(path.read_text()) if path.exists() else {"nodes": [], "env_steps": 0}


def let_run(run, workers):
    """Waits until the run has made progress on so many workers."""
    wait_for(f"{workers} workers", lambda: len(status(run)["nodes"]) == workers)
    steps = status(run)["env_steps"]
    wait_for("progress", lambda: status(run)["env_steps"] > steps)


def results(run):
    """All that does not depend on the clock."""
    tables = []
    for name in "progress.csv", "eval.csv":
        with open(run / name, newline="") as file:
            tables.append([row | {"wall_seconds": ""} for row in csv.DictReader(file)])
    return json.loads((run / "summary.json").read_text())["fingerprint"], tables


def require(is_there, what):
    if not is_there:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this suite needs {what}")


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    (folder / "grid.toml").write_text(TOPOLOGY)
    sh(MACM, "run", "grid.toml", "--out", "run", cwd=folder)
    return results(folder / "run")
