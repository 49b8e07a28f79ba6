"""Time and memory per agent as teams grow, on all cores, with the default network and no causal model."""

from harness import Targets, run

# The topology, its size, and steps enough to get past the warm-up.
CASES = [
    ("traffic-city", "env.rows=2 env.columns=2", 1_000_000),
    ("traffic-city", "env.rows=10 env.columns=10", 25_000),
    ("traffic-city", "env.rows=32 env.columns=32", 25_000),
    ("traffic-city", "env.rows=100 env.columns=100", 25_000),
    ("pollution", "env.agents=16", 500_000),
    ("pollution", "env.agents=256", 50_000),
    ("pollution", "env.agents=2560", 50_000),
    ("sysadmin", "env.agents=1000", 25_000),
    ("firefighting", "env.agents=1000", 25_000),
    ("two-cities-tabular", "run.regions=1", 5_000_000),
]


def main() -> None:
    targets, figures = Targets(), {}
    for topology, size, steps in CASES:
        settings = f"{size} run.steps={steps} eval.points=1 eval.episodes=2 eval.baselines=false"
        result = run(topology, 1, f"{settings} model.rows=0")
        agents, seconds = result.summary["agents"], result.summary["wall_seconds"]
        cost = 1e9 * seconds / (agents * result.summary["env_steps"])
        figures[topology, agents] = cost, result.peak_megabytes
        targets.note(
            f"{topology:20} {agents:6,} agents {cost:6,.0f} ns per agent step"
            f" {result.peak_megabytes:6,.0f} MB"
        )
    (small, _), (large, megabytes) = figures["traffic-city", 100], figures["traffic-city", 10_000]
    targets.check(megabytes <= 8000, f"a 100×100 grid trains in {megabytes:,.0f} MB")
    targets.check(large <= 1.5 * small, f"at {large / small:.2f} times the cost of 10×10")
    targets.exit()


if __name__ == "__main__":
    main()
