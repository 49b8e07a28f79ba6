"""Causal credit on `pollution` with default settings, against the oracle and a tuned team reward."""

from statistics import median

from harness import TUNING_SEED, Run, Targets, run_all, runs, spread

NO_TEST = "eval.episodes=2"
# A coordinate search tries each of these values in turn, and keeps the best so far.
TEAM_START = "learner.credit=team learner.clip=0.2 learner.lambda=0.3 learner.barrier=0"
TEAM_SEARCH: dict[str, list[float | str]] = {
    "learner.clip": [0.1, 0.3, 0.4],
    "learner.learning_rate": [0.003, 0.006, 0.02],
    "learner.lambda": [0, 0.15, 0.5],
    "learner.epochs": [2, 8],
    "learner.minibatches": [2, 8],
    "learner.entropy": [0, 0.003, 0.03],
    "learner.barrier": [0.002, 0.01],
    "learner.gamma": [0.9, 0.99],
    "learner.hidden": ["[16]", "[64]"],
    "learner.critic_warmup": [1, 5],
    "run.replicas": [8, 32],
    "run.steps": [80_000, 200_000],
}


def steps(results: list[Run]) -> list[float]:
    return [result.steps_to("score", 0.9) for result in results]


def scores(results: list[Run]) -> list[float]:
    return [result.summary["training"]["score"] for result in results]


def pollution(agents: int, settings: str = "", seeds: int = 5) -> list[Run]:
    return runs("pollution", f"{NO_TEST} env.agents={agents} {settings}", range(1, seeds + 1))


def tune_team(agents: int, settings: str = "") -> str:
    def costs(candidates: list[str]) -> list[tuple[float, float, str]]:
        jobs = [(TUNING_SEED, f"{NO_TEST} env.agents={agents} {text}") for text in candidates]
        results = run_all("pollution", jobs)
        return list(zip(steps(results), (-score for score in scores(results)), candidates))

    best = costs([f"{settings} {TEAM_START} run.steps=130000"])[0]
    for key, values in TEAM_SEARCH.items():
        best = min(best, *costs([f"{best[2]} {key}={value}" for value in values]))
    return best[2]


def main() -> None:
    targets = Targets()
    for budget in (20_000, 200_000):
        causal = pollution(256, f"run.steps={budget}")
        ours, f1 = median(steps(causal)), [result.summary["edge_f1"] for result in causal]
        text = f"causal in a run of {budget:,}, steps to 0.9: {spread(steps(causal))}"
        targets.check(max(steps(causal)) <= 20_000, text)
        targets.check(min(scores(causal)) >= 0.97, f"final score: {spread(scores(causal), 3)}")
        targets.check(min(f1) >= 0.9, f"edge F1: {spread(f1, 3)}")
    oracle = steps(pollution(256, "learner.credit=oracle run.steps=20000"))
    targets.check(ours <= 2 * median(oracle), f"oracle, steps to 0.9: {spread(oracle)}")
    local = scores(pollution(256, "learner.credit=local run.steps=20000"))
    targets.note(f"local, final score: {spread(local, 2)}")

    sizes = {agents: steps(pollution(agents, "run.steps=20000")) for agents in (16, 64, 1024)}
    for agents, found in sizes.items():
        targets.note(f"{agents} agents, steps to 0.9: {spread(found)}")
    growth = median(sizes[1024]) / median(sizes[16])
    targets.check(growth <= 2, f"from 16 to 1,024 agents the steps grow {growth:.2f} times")

    for variant, seeds in [("signed", 5), ("commons", 5), ("none", 20)]:
        results = pollution(64, f"env.variant={variant}", seeds)
        text = f"{variant}: {spread(steps(results))} steps, final {spread(scores(results), 3)}"
        targets.check(min(scores(results)) >= 0.9, text)
    most = [max(result.column("edges")) for result in results]
    text = f"none: the most edges at any time in each of 20 runs: {spread(most)}"
    targets.check(sum(edges > 5 for edges in most) <= 1, text)

    settings = tune_team(256)
    team = steps(pollution(256, settings))
    targets.note(f"tuned team: {settings}")
    text = f"team, steps to 0.9: {spread(team)}, {median(team) / ours:.1f} times causal's"
    targets.check(median(team) >= 15 * ours, text)

    targets.exit()


if __name__ == "__main__":
    main()
