"""Time and memory per agent as teams grow, on all cores, with the default network."""

from harness import run

# The topology, its size, and steps enough to get past the warm-up.
CASES = [
    ("traffic-grid", "env.rows=2 env.columns=2 learner.hidden=[32]", 1_000_000),
    ("traffic-grid", "env.rows=10 env.columns=10 learner.hidden=[32]", 50_000),
    ("traffic-grid", "env.rows=32 env.columns=32 learner.hidden=[32]", 25_000),
    ("traffic-grid", "env.rows=100 env.columns=100 learner.hidden=[32]", 10_000),
    ("pollution", "env.agents=16", 500_000),
    ("pollution", "env.agents=256", 50_000),
    ("pollution", "env.agents=2560", 50_000),
    ("sysadmin", "env.agents=1000", 25_000),
    ("firefighting", "env.agents=1000", 25_000),
    ("two-cities-tabular", "run.regions=1", 5_000_000),
]


def main() -> None:
    for topology, size, steps in CASES:
        settings = f"{size} run.steps={steps} eval.points=1 eval.episodes=2 eval.baselines=false"
        result = run(topology, 1, settings)
        agents, seconds = result.summary["agents"], result.summary["wall_seconds"]
        cost = 1e9 * seconds / (agents * result.summary["env_steps"])
        print(
            f"{topology:20} {agents:6,} agents {cost:6,.0f} ns per agent step"
            f" {result.peak_megabytes:6,.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    main()
