"""Users' own environments: what teams learn in them, and at what cost.

Usage: environments.py learning [CASE...] | rate | peer PYTHON EPYMARL

PYTHON has what the checkout of EPyMARL needs, and mpe2.
"""

import importlib
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import mean, median, stdev
from typing import Any

import tomllib
from harness import ROOT, SEEDS, Run, Targets, macm, run, spread

sys.path.insert(0, str(ROOT / "python"))
package = importlib.import_module("macm")
os.environ["MACM_PYTHON"] = sys.executable

# The particle worlds get less than the default million steps, as they are slow.
SHORT = "run.steps=200000"
CASES = {
    "simple_spread": ("mpe-spread", SHORT),
    "simple_spread, continuous": ("mpe-spread", f"{SHORT} env.args.continuous_actions=true"),
    "simple_speaker_listener": ("mpe-speaker", SHORT),
    "foraging": ("foraging", ""),
}
# A listener that heeds no message earns about −16.
LEAST_RETURNS = {"foraging": 0.95, "simple_speaker_listener": -12}
QUIET = "eval.points=1 eval.episodes=2 eval.baselines=false"
EPISODES, BARE_SECONDS, PEER_STEPS, SMOOTHING = 300, 8, 50_000, 3


def make(topology: Path) -> Any:
    settings = tomllib.loads(topology.read_text())["env"]
    module, _, name = settings["make"].partition(":")
    return getattr(importlib.import_module(module), name)(**settings.get("args", {}))


def loaded_returns(out: Path) -> list[float]:
    """Of the stored team, in the environment itself."""
    env, team, returns = make(out / "topology.toml"), package.load_team(out, seed=0), []
    # A reward that is copied to every agent counts once.
    is_copied = "copied_reward = true" in (out / "topology.toml").read_text()
    for seed in range(EPISODES):
        (seen, _), total, is_over = env.reset(seed=seed), 0.0, False
        team.reset()
        while not is_over:
            if isinstance(seen, dict):
                seen, rewards, *_ = env.step(team.act(seen))
                total, is_over = total + sum(rewards.values()), not env.agents
            else:
                seen, rewards, *ends, _ = env.step(
                    list(team.act(dict(zip(team.agents, seen))).values())
                )
                total, is_over = total + sum(rewards), any(ends)
        returns.append(total / len(team.agents) if is_copied else total)
    return returns


def learn(case: tuple[str, str], seed: int) -> tuple[float, float, float, float]:
    """The returns of the team, of random play and of the loaded team, and how many errors the last is off."""
    with tempfile.TemporaryDirectory() as folder:
        settings = f"eval.points=1 eval.episodes={EPISODES} {case[1]}"
        test = run(case[0], seed, settings, threads=1, out=Path(folder)).summary["test"]
        again = macm("eval", folder, "--threads=1", "--set=eval.baselines=false")[0]
        loaded = loaded_returns(Path(folder))
    error = ((again["interval"][1] - again["interval"][0]) / 3.94, stdev(loaded) / EPISODES**0.5)
    off = abs(mean(loaded) - again["mean_return"]) / max(sum(own**2 for own in error) ** 0.5, 1e-6)
    return test["mean_return"], test["baselines"][0]["mean_return"], mean(loaded), off


def learning(targets: Targets, *names: str) -> None:
    with ProcessPoolExecutor() as pool:
        jobs = {
            name: [pool.submit(learn, case, seed) for seed in SEEDS]
            for name, case in CASES.items()
            if name in (names or CASES)
        }
        for name, own in jobs.items():
            team, random, loaded, off = zip(*(job.result() for job in own))
            targets.check(
                min(team) >= LEAST_RETURNS.get(name, max(random)),
                f"{name}: {spread(team, 3)}, and random play {spread(random, 3)}",
            )
            targets.check(
                max(off) < 3, f"loaded: {spread(loaded, 3)}, off by {spread(off, 1)} errors"
            )


def bare_rate(topology: str) -> float:
    """Steps a second on one core, with actions that were drawn beforehand."""
    env = make(ROOT / f"topologies/{topology}.toml")
    is_parallel, steps = hasattr(env, "possible_agents"), 0
    spaces = {own: env.action_space(own) for own in env.possible_agents} if is_parallel else {}
    drawn = [
        {own: space.sample() for own, space in spaces.items()} or env.action_space.sample()
        for _ in range(997)
    ]
    env.reset(seed=0)
    started = time.perf_counter()
    for steps, actions in enumerate(itertools.cycle(drawn), 1):
        ends = env.step(actions)[2:4]
        if not env.agents if is_parallel else any(ends):
            env.reset(seed=steps)
            if time.perf_counter() - started > BARE_SECONDS:
                break
    return steps / (time.perf_counter() - started)


def rate(targets: Targets) -> None:
    cores = os.cpu_count() or 1
    for topology, steps in ("mpe-spread", 50_000), ("mpe-speaker", 100_000), ("foraging", 150_000):
        bare, ours = [], []
        for seed in SEEDS[:3]:
            with ProcessPoolExecutor(cores) as pool:
                bare.append(sum(pool.map(bare_rate, [topology] * cores)))
            result = run(topology, seed, f"{QUIET} run.steps={steps}")
            done, seconds = result.column("env_steps"), result.column("wall_seconds")
            ours.append((done[-1] - done[0]) / (seconds[-1] - seconds[0]))
        shares = [100 * own / theirs for own, theirs in zip(ours, bare)]
        targets.check(
            median(shares) >= 80,
            f"{topology}: {spread(ours)} steps a second, bare {spread(bare)}: {spread(shares)}%",
        )


def peer_run(python: str, checkout: str, seed: int) -> tuple[float, float]:
    """EPyMARL's test return after PEER_STEPS, and the seconds until it had taken them."""
    command = [
        python,
        str(ROOT / "benches/epymarl.py"),
        checkout,
        f"seed={seed}",
        f"t_max={PEER_STEPS}",
    ]
    started, seconds = time.perf_counter(), 0.0
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        lines = []
        for line in process.stdout or ():
            lines.append(line)
            seconds = time.perf_counter() - started if re.search(r"t_env: \d+ /", line) else seconds
    if process.returncode:
        sys.exit("".join(lines))
    # What it prints is a mean over several tests.
    records = Path(checkout).glob("results/sacred/**/metrics.json")
    latest = json.loads(max(records, key=os.path.getmtime).read_text())
    return latest["test_return_mean"]["values"][-1], seconds


def seconds_to(result: Run, level: float) -> float:
    """Since the process started, at most."""
    returns, seconds = result.column("return"), result.column("wall_seconds")
    ends = (
        end
        for end in range(SMOOTHING, len(returns) + 1)
        if mean(returns[end - SMOOTHING : end]) >= level
    )
    return next(
        (seconds[end - 1] + result.process_seconds - seconds[-1] for end in ends), float("inf")
    )


def peer(targets: Targets, python: str, checkout: str) -> None:
    # The first steps of a run of the default length, in which the learning rate has hardly fallen.
    settings = f"{QUIET} run.steps=70000 learner.anneal_learning_rate=false"
    pairs = [
        (peer_run(python, checkout, seed), run("mpe-spread", seed, settings)) for seed in SEEDS
    ]
    returns, theirs = zip(*(own[0] for own in pairs))
    ours = [seconds_to(own[1], median(returns)) for own in pairs]
    targets.note(f"EPyMARL's IPPO: {spread(returns, 1)} after {spread(theirs, 1)} s")
    ratio = median(theirs) / median(ours)
    targets.check(ratio >= 5, f"macm is there after {spread(ours, 1)} s, {ratio:.1f} times as soon")


if __name__ == "__main__":
    all_targets = Targets()
    globals()[sys.argv[1]](all_targets, *sys.argv[2:])
    all_targets.exit()
