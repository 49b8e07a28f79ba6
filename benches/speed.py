"""The reference workload beside a compiled JAX peer, taking turns on the same machine.

Usage: speed.py PYTHON PEER

PYTHON has jaxmarl 0.2.0. `PEER STEPS SEED` trains the workload of topologies/spread.toml and prints
JSON with env_steps_per_second, seconds_to_minus_60 and final_return.
"""

import math
import os
import sys
from statistics import mean, median

from harness import SEEDS, Run, Targets, measure, run, spread

# The peer's conventions: its first updates include compilation, and it smooths over five updates.
SKIPPED_UPDATES = 3
SMOOTHING_STEPS = 5 * 8192


def steps_per_second(result: Run) -> float:
    steps, seconds = result.column("env_steps"), result.column("wall_seconds")
    first = SKIPPED_UPDATES - 1
    return (steps[-1] - steps[first]) / (seconds[-1] - seconds[first])


def smoothed_returns(result: Run) -> list[tuple[float, float]]:
    """Pairs of the seconds since the process started, at most, and the smoothed return."""
    returns, seconds = result.column("return"), result.column("wall_seconds")
    window = math.ceil(SMOOTHING_STEPS / result.column("env_steps")[0])
    outside = result.process_seconds - seconds[-1]
    ends = range(window, len(returns) + 1)
    return [(outside + seconds[end - 1], mean(returns[end - window : end])) for end in ends]


def main(python: str, script: str) -> None:
    os.environ["WANDB_MODE"] = "disabled"
    peers, peer_megabytes, ours, fast = [], [], [], []
    for seed in SEEDS:
        peer, _, megabytes = measure([python, script, "3e6", str(seed)])
        peers.append(peer)
        peer_megabytes.append(megabytes)
        ours.append(run("spread", seed))
        fast.append(run("spread-fast", seed))

    targets = Targets()
    speeds = [steps_per_second(result) for result in ours]
    peer_speeds = [peer["env_steps_per_second"] for peer in peers]
    ratios = [speed / theirs for speed, theirs in zip(speeds, peer_speeds)]
    targets.note(f"steps a second: macm {spread(speeds)}, peer {spread(peer_speeds)}")
    targets.check(median(ratios) >= 3, f"{spread(ratios, 1)} times the peer's speed, target 3")

    finals = [smoothed_returns(result)[-1][1] for result in ours]
    peer_finals = [peer["final_return"] for peer in peers]
    text = f"final return: macm {spread(finals, 1)}, peer {spread(peer_finals, 1)}"
    targets.check(median(finals) >= median(peer_finals), text)

    memory = [result.peak_megabytes for result in ours]
    text = f"peak MB: macm {spread(memory)}, peer {spread(peer_megabytes)}, target 100"
    targets.check(max(memory) < 100, text)

    curves = [smoothed_returns(result) for result in fast]
    times = [next((at for at, value in curve if value >= -60), math.inf) for curve in curves]
    peer_times = [peer["seconds_to_minus_60"] or math.inf for peer in peers]
    text = f"seconds to -60: macm {spread(times, 2)}, peer {spread(peer_times, 1)}, target a tenth"
    targets.check(10 * median(times) <= median(peer_times), text)
    targets.exit()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
