"""Causal credit beside team and local credit, with the same settings, on the other worlds.

Usage: worlds.py [CASE...]
"""

import sys
from statistics import mean, stdev

from harness import SEEDS, Targets, runs, spread

CASES = {
    "traffic-2x2": ("traffic-grid", "eval.episodes=2000"),
    "traffic-8x8": ("traffic-grid", "env.rows=8 env.columns=8 run.steps=300000 eval.episodes=200"),
    "sysadmin": ("sysadmin", "eval.episodes=2000"),
    "firefighting": ("firefighting", "eval.episodes=20000"),
}
# Student's 97.5th percentile for five seeds.
T_QUANTILE = 2.776


def lead(ours: list[float], theirs: list[float]) -> tuple[float, float]:
    """The mean difference over paired seeds, and the half width of its 95% interval."""
    differences = [a - b for a, b in zip(ours, theirs)]
    return mean(differences), T_QUANTILE * stdev(differences) / len(SEEDS) ** 0.5


def main(names: list[str]) -> None:
    targets = Targets()
    for name in names:
        topology, settings = CASES[name]
        causal = runs(topology, f"{settings} eval.baselines=true")
        ours = [result.summary["final_return"] for result in causal]
        f1 = [result.summary["edge_f1"] for result in causal]
        targets.note(f"{name}: causal {spread(ours, 2)}, edge F1 {spread(f1, 2)}")
        for rule in ("team", "local"):
            results = runs(topology, f"{settings} learner.credit={rule}")
            theirs = [result.summary["final_return"] for result in results]
            ahead, margin = lead(ours, theirs)
            text = f"{rule} {spread(theirs, 2)}; causal leads by {ahead:.2f} ± {margin:.2f}"
            targets.check(ahead + margin >= 0, text)
        fixed: dict[str, list[float]] = {}
        for baseline in (one for result in causal for one in result.summary["test"]["baselines"]):
            fixed.setdefault(baseline["name"], []).append(baseline["mean_return"])
        for rule, theirs in fixed.items():
            ahead, margin = lead(ours, theirs)
            text = f"{rule} {spread(theirs, 2)}; causal leads by {ahead:.2f} ± {margin:.2f}"
            targets.check(ahead > margin, text)
    targets.exit()


if __name__ == "__main__":
    main(sys.argv[1:] or list(CASES))
