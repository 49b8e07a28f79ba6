"""The memory of a cluster over a long run, in which a worker is killed every four minutes."""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import ROOT, Targets, binary, resident_megabytes

MINUTES = int(sys.argv[1]) if len(sys.argv) > 1 else 20
SECONDS_BETWEEN_KILLS = 240


def main() -> None:
    targets, totals, leaders = Targets(), [], []
    with tempfile.TemporaryDirectory() as out:
        topology = ROOT / "topologies/traffic-city.toml"
        command: list[str | Path] = [
            binary(),
            "run",
            topology,
            "--nodes",
            "2",
            "--out",
            out,
            "--set=run.steps=1e8",
            "--set=model.rows=0",
        ]
        with subprocess.Popen([*command, "--set=eval.points=2000"]) as run:
            for second in range(1, 60 * MINUTES + 1):
                time.sleep(1)
                sizes = resident_megabytes(run.pid)
                totals.append(sum(sizes.values()))
                leaders.append(sizes.pop(run.pid))
                if second % SECONDS_BETWEEN_KILLS == SECONDS_BETWEEN_KILLS // 2:
                    subprocess.run(["kill", "-9", str(random.choice(list(sizes)))], check=True)
            run.terminate()
    for name, sizes_in_time in ("all processes", totals), ("the coordinator", leaders):
        length = len(sizes_in_time) // 5
        fifths = [sizes_in_time[part * length :][:length] for part in range(5)]
        medians = [statistics.median(fifth) for fifth in fifths]
        shown = ", ".join(f"{size:.0f}" for size in medians)
        targets.check(
            medians[-1] <= 1.1 * medians[1],
            f"{name}: {shown} MB in each fifth of {MINUTES} minutes, at most {max(sizes_in_time):.0f}",
        )
    targets.exit()


if __name__ == "__main__":
    main()
