"""Learned teams on the MADP toolbox's files, evaluated exactly, against the published optima.

Usage: dpomdp.py FOLDER
"""

import sys
from pathlib import Path
from statistics import median

from harness import Targets, runs, spread

# The file, the horizon and the undiscounted optimum from the toolbox's table of optimal values.
WITH_TARGET = [
    ("broadcastChannel", 10, 9.29),
    ("recycling", 10, 31.863889),
    ("GridSmall", 4, 2.241577),
]
WITHOUT_TARGET = [
    ("dectiger", 4, 4.802755),
    ("fireFighting_2_3_3", 4, -6.578834),
    ("Grid3x3corners", 5, 0.895656),
    ("boxPushingUAI07", 4, 98.593613),
]


def main(folder: Path) -> None:
    targets = Targets()
    for case in WITH_TARGET + WITHOUT_TARGET:
        name, horizon, optimum = case
        settings = f"env.path={folder / name}.dpomdp env.horizon={horizon} env.discount=1"
        results = runs("dpomdp", settings, range(1, 21))
        values = [result.summary["test"]["exact_return"] for result in results]
        gaps = [(optimum - value) / abs(optimum) for value in values]
        text = f"{name} at {horizon}: {spread(values, 3)} of {optimum}; "
        text += f"{sum(gap <= 0.02 for gap in gaps)} of {len(gaps)} seeds within 2%"
        if case in WITH_TARGET:
            targets.check(median(gaps) <= 0.02, text)
        else:
            targets.note(text)
    targets.exit()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
