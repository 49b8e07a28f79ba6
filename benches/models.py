"""The team's causal model: its edges and effects, subscriptions, a team reward, a change, and its cost.

Usage: models.py [PART...]
"""

import json
import random
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import mean, median
from typing import Any

from credit import pollution, scores, steps, tune_team
from harness import SEEDS, Targets, macm, run, runs, spread
from worlds import lead

QUIET = "eval.points=1 eval.baselines=false eval.episodes=2"
WORLDS = {
    "pollution": ("pollution", "env.agents=64"),
    "sysadmin": ("sysadmin", "env.agents=64"),
    "firefighting": ("firefighting", "env.agents=64"),
    "traffic": ("traffic-grid", "env.rows=8 env.columns=8 run.steps=300000"),
}
# The agents whose actions are set in each run, and the moments over which the world gives the truth.
CAUSES, TRUE_MOMENTS = 4, 16_384
Edges = set[tuple[str, str]]


def learned_edges(graph: Any) -> Edges:
    """Those into an action are known in advance, so they do not count."""
    return {(own["from"], own["to"]) for own in graph["edges"] if not own["to"].endswith(".action")}


def f1(found: Edges, true: Edges) -> float:
    return 2 * len(found & true) / (len(found) + len(true))


def crossing(edges: Edges, owners: dict[str, str]) -> Edges:
    return {edge for edge in edges if owners[edge[0]] != owners[edge[1]]}


def questions(
    truth: Any, owners: dict[str, str], seed: int
) -> Iterator[tuple[str, str, int, bool]]:
    """Actions with another agent's variable that each reaches first, and that agent's later reward."""
    leaving, chance = defaultdict(list), random.Random(seed)
    for edge in truth["edges"]:
        if not edge["to"].endswith((".action", "reward")):
            leaving[edge["from"]].append((edge["to"], edge["lag"]))
    for action in chance.sample([name for name in owners if name.endswith(".action")], CAUSES):
        reached = leaving[action]
        reached = reached + [(to, lag + more) for own, lag in reached for to, more in leaving[own]]
        others = [own for own in reached if owners[own[0]] not in (None, owners[action])]
        first = min(lag for _, lag in others)
        outcome = chance.choice(sorted({name for name, lag in others if lag == first}))
        yield action, outcome, first, True
        yield (
            action,
            f"{owners[outcome]}.reward" if f"{owners[outcome]}.reward" in owners else outcome,
            first + 3,
            False,
        )


def ask(out: Path, action: str, outcome: str, ahead: int) -> tuple[Any, Any]:
    """The model's answer, and the world's from more episodes."""
    command = [
        "effect",
        str(out),
        f"--do={action}=1",
        f"--versus={action}=0",
        f"--outcome={outcome}",
        f"--steps={ahead}",
    ]
    return macm(*command)[0], macm(*command, "--check", f"--samples={TRUE_MOMENTS}")[0]


def graphs(targets: Targets) -> None:
    for name, (topology, settings) in WORLDS.items():
        scored, across, covered, signed, refused = [], [], [], [], 0
        for seed in SEEDS:
            with tempfile.TemporaryDirectory() as folder:
                out = Path(folder)
                run(topology, seed, f"{QUIET} {settings}", out=out)
                truth = macm("graph", out / "topology.toml")[0]
                owners = {own["name"]: own["owner"] for own in truth["variables"]}
                found = learned_edges(json.loads((out / "model.json").read_text()))
                scored.append(f1(found, learned_edges(truth)))
                across.append(f1(crossing(found, owners), crossing(learned_edges(truth), owners)))
                for action, outcome, ahead, is_direct in questions(truth, owners, seed):
                    answer, world = ask(out, action, outcome, ahead)
                    if not answer["identifiable"]:
                        refused += 1
                        continue
                    (low, high), true = answer["interval"], world["simulated"]
                    covered.append(low <= true <= high)
                    if is_direct and abs(true) > 3 * world["simulated_error"]:
                        signed.append(low > 0 if true > 0 else high < 0)
        check = targets.check if name != "traffic" else lambda _, text: targets.note(text)
        check(
            min(scored) >= 0.9,
            f"{name}: edge F1 {spread(scored, 3)}, across agents {spread(across, 3)}",
        )
        check(
            mean(covered) >= 0.9,
            f"{name}: {sum(covered)} of {len(covered)} effects in their intervals, {refused} refused",
        )
        check(all(signed), f"{name}: the sign of {sum(signed)} of {len(signed)} direct effects")


def subscriptions(targets: Targets) -> None:
    learned, right, silent = (
        runs("sensitive", f"eval.episodes=200 {own}")
        for own in ("", "sharing.subscriptions=oracle", "sharing.execution=[]")
    )
    returns = [[own.summary["final_return"] for own in kind] for kind in (learned, right, silent)]
    for name, own in zip(("learned", "right", "silent"), returns):
        targets.note(
            f"{name} subscriptions, reward per city and step: {spread((one / 64 / 128 for one in own), 3)}"
        )
    gains = [(ours - none) / (best - none) for ours, best, none in zip(*returns)]
    targets.check(min(gains) >= 0.95, f"share of the gain over silence: {spread(gains, 3)}")
    sent = [own.column("subscriptions")[-1] for own in learned]
    shares = [100 * own / (64 * 63 * 5) for own in sent]
    targets.check(
        max(shares) <= 1,
        f"values sent in a step: {spread(sent)}, {spread(shares, 2)}% of all on offer",
    )


def team_reward(targets: Targets) -> None:
    for agents, factor in (64, 3), (256, 10):
        causal = pollution(agents, "env.reward=team run.steps=50000")
        targets.note(
            f"{agents} agents, causal: {spread(steps(causal))} steps to 0.9, final {spread(scores(causal), 3)}"
        )
        settings = tune_team(agents, "env.reward=team")
        team = pollution(agents, settings)
        targets.note(f"tuned team: {settings}")
        ratio = median(steps(team)) / median(steps(causal))
        targets.check(
            ratio >= factor,
            f"team: {spread(steps(team))} steps, {ratio:.1f} times causal's, final {spread(scores(team), 3)}",
        )


def never_worse(targets: Targets) -> None:
    variants = {
        f"pollution, {own}": ("pollution", f"env.agents=32 env.variant={own} run.steps=100000")
        for own in ("signed", "commons", "none", "sensitive")
    }
    cases = variants | {
        "firefighting, 16": ("firefighting", "eval.episodes=5000"),
        "firefighting, 64": ("firefighting", "env.agents=64 eval.episodes=5000"),
        "sysadmin": ("sysadmin", "eval.episodes=1000"),
        "traffic, 3×3": ("traffic-grid", "env.rows=3 env.columns=3 run.steps=600000"),
        "spread, 8": ("spread", "env.agents=8 run.steps=600000 eval.episodes=2000"),
    }
    for name, (topology, settings) in cases.items():
        ours, theirs = (
            [
                own.summary["final_return"]
                for own in runs(topology, f"{settings} env.reward=team learner.credit={rule}")
            ]
            for rule in ("causal", "team")
        )
        ahead, margin = lead(ours, theirs)
        targets.check(
            ahead + margin >= 0,
            f"{name}: causal {spread(ours, 1)}, team {spread(theirs, 1)}; causal leads by {ahead:.1f} ± {margin:.1f}",
        )


def change(targets: Targets) -> None:
    delays, early, influence, final = [], [], [], []
    for result in runs("wind", "eval.episodes=2"):
        rows = zip(result.column("env_steps"), result.column("changed_agents"))
        noticed = [at - 100_000 for at, agents in rows if agents]
        delays.append(min(at for at in noticed if at > 0))
        early.append(sum(at <= 0 for at in noticed))
        influence.append(result.summary["edge_f1"])
        final.append(result.summary["training"]["score"])
    targets.check(
        not any(early),
        f"the wind is noticed after {spread(delays)} steps, with {sum(early)} false alarms",
    )
    targets.check(
        min(influence) >= 0.9 and min(final) >= 0.9,
        f"at the end, influence F1 {spread(influence, 3)} and score {spread(final, 3)}",
    )


def cost(targets: Targets) -> None:
    """Against the same run without a model. Agents that could subscribe are then told what to hear."""
    cases = {name: (*own, "") for name, own in WORLDS.items()} | {
        "sensitive": ("sensitive", "", "sharing.subscriptions=oracle"),
        "pollution, 1,024": ("pollution", "env.agents=1024", ""),
    }
    for name, (topology, settings, told) in cases.items():
        pairs = [
            [
                run(topology, seed, f"{QUIET} {settings} {own}").process_seconds
                for own in ("", f"model.rows=0 {told}")
            ]
            for seed in SEEDS[:3]
        ]
        shares = [100 * (1 - without / whole) for whole, without in pairs]
        targets.check(
            median(shares) <= 25,
            f"{name}: {spread(shares)}% of {spread((own[0] for own in pairs), 1)} s",
        )


PARTS: list[Callable[[Targets], None]] = [
    graphs,
    subscriptions,
    team_reward,
    never_worse,
    change,
    cost,
]


def main(names: list[str]) -> None:
    targets, parts = Targets(), {part.__name__: part for part in PARTS}
    for name in names or parts:
        parts[name](targets)
    targets.exit()


if __name__ == "__main__":
    main(sys.argv[1:])
