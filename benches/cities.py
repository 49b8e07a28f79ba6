"""Real cities in SUMO with default settings. Usage: cities.py [CITY...]"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness import DATA, SEEDS, Targets, binary, macm, spread

os.environ["MACM_PYTHON"] = sys.executable
MOST_DELAY = {"cologne8": 21, "ingolstadt7": 31}


def train(city: str, seed: int) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        topology = Path(folder) / "city.toml"
        path = (DATA.parent / f"sumo/{city}/{city}.sumocfg").resolve()
        topology.write_text(f"[env]\nname = 'sumo'\npath = '{path}'\n")
        return macm("run", topology, f"--out={folder}/out", f"--seed={seed}", "--threads=1")[0]


def report(targets: Targets, city: str, summaries: list[Any]) -> None:
    measures = {"team": [own["test"] for own in summaries]}
    for baseline in (one for own in summaries for one in own["test"]["baselines"]):
        measures.setdefault(baseline["name"], []).append(baseline["measures"])
    for name, tests in measures.items():
        keys = "delay", "delay_95", "kept_out", "teleports", "collisions"
        figures = (f"{key} {spread((own[key] for own in tests), 1)}" for key in keys)
        targets.note(f"{city}, {name}: {', '.join(figures)}")
    targets.note(f"{spread(own['wall_seconds'] for own in summaries)} s of training on one core")
    team = measures["team"]
    if city in MOST_DELAY:
        targets.check(
            max(own["delay"] for own in team) <= MOST_DELAY[city], f"at most {MOST_DELAY[city]} s"
        )
    for name in "max-pressure", "greedy":
        leads = [theirs["delay"] - ours["delay"] for ours, theirs in zip(team, measures[name])]
        targets.check(min(leads) > 0, f"below {name} by {spread(leads, 1)} s")
    for key in "kept_out", "teleports":
        is_met = all(ours[key] <= theirs[key] for ours, theirs in zip(team, measures["programme"]))
        targets.check(is_met, f"no more {key} than under the programme")


def main(cities: list[str]) -> None:
    targets, _ = Targets(), binary()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = {city: [pool.submit(train, city, seed) for seed in SEEDS] for city in cities}
        for city, own in jobs.items():
            report(targets, city, [job.result() for job in own])
    targets.exit()


if __name__ == "__main__":
    main(sys.argv[1:] or list(MOST_DELAY))
