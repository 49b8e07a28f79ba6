"""Twenty sites that each see a part of 200 variables, against one search of a table with them all."""

import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from cases import LINEAR_ROWS, Case, Matrix, edges_of, weights
from harness import Targets, macm, spread

SEEDS = range(11, 16)
SITES, OWN = 20, 10
VARIABLES = SITES * OWN
# The mean edges of a variable within its site, and to other sites.
DEGREES = {
    "modular": (3, 1),
    "unstructured": (4 * (OWN - 1) / (VARIABLES - 1), 4 * (VARIABLES - OWN) / (VARIABLES - 1)),
}


def rows_of(matrix: Matrix, random: np.random.Generator) -> Matrix:
    return random.normal(size=(LINEAR_ROWS, VARIABLES)) @ np.linalg.inv(np.eye(VARIABLES) - matrix)


def trial(degrees: tuple[float, float], seed: int, folder: Path) -> dict[str, float]:
    random, owner = np.random.default_rng(seed), np.arange(VARIABLES) // OWN
    within, across = (
        weights(VARIABLES, share, 0.25, 1, random)
        for share in (degrees[0] / (OWN - 1), degrees[1] / (VARIABLES - OWN))
    )
    rank = random.permutation(VARIABLES)
    matrix = np.where(owner[:, None] == owner, within, across) * (rank[:, None] < rank)
    pooled, truth, guess = (
        Case(rows_of(matrix, random), edges_of(matrix)),
        folder / "truth.json",
        folder / "guess.json",
    )
    pooled.write_table(folder / "pooled.csv")
    pooled.write_graph(truth, pooled.truth)
    # A site sees its own variables and their direct causes and effects, in rows of its own.
    near = (matrix != 0) | (matrix.T != 0) | np.eye(VARIABLES, dtype=bool)
    seen = {
        str(folder / f"site-{site}.csv"): set(np.flatnonzero(near[owner == site].any(0)).tolist())
        for site in range(SITES)
    }
    tables = {path: rows_of(matrix, random) for path in seen}

    def f1(*command: str | Path) -> tuple[Any, float]:
        return macm(*command, "--out", guess)[0], macm("compare", truth, guess)[0]["skeleton"]["f1"]

    figures = {"pooled F1": f1("discover", folder / "pooled.csv")[1]}
    for stage in "at first", "after one round of requests":
        for path, own in seen.items():
            np.savetxt(
                path,
                tables[path][:, sorted(own)],
                "%.7g",
                ",",
                header=",".join(f"V{column}" for column in sorted(own)),
                comments="",
            )
        merged, figures[f"F1 {stage}"] = f1("merge", *seen)
        settled = [
            (int(edge["from"][1:]), int(edge["to"][1:]))
            for edge in merged["edges"]
            if edge["status"] == "settled"
        ]
        figures[f"true edges settled {stage}"] = sum(near[pair] for pair in settled) / len(
            pooled.truth
        )
        figures[f"settled edges that are true {stage}"] = sum(near[pair] for pair in settled) / max(
            len(settled), 1
        )
        figures[f"columns of a site {stage}"] = statistics.mean(map(len, seen.values()))
        figures[f"seconds {stage}"] = merged["seconds"]
        for request in merged["requests"]:
            seen[request["site"]] |= {int(name[1:]) for name in request["variables"]}
    return figures


def main() -> None:
    targets = Targets()
    for name, degrees in DEGREES.items():
        with tempfile.TemporaryDirectory() as folder:
            trials = [trial(degrees, seed, Path(folder)) for seed in SEEDS]
        for key in trials[0]:
            targets.note(f"{name}, {key}: {spread((own[key] for own in trials), 3)}")
        for key in (key for key in trials[0] if key.startswith("F1")):
            gap = statistics.median(own["pooled F1"] - own[key] for own in trials)
            targets.check(gap <= 0.03, f"{name}: the {key} is {gap:.3f} below the pooled one")
    targets.exit()


if __name__ == "__main__":
    main()
