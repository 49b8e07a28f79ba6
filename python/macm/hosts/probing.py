"""Finds out what an environment does not declare, by playing it at random and watching its files."""

import numbers
import os
import sys
import sysconfig
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .. import spaces
from . import making

MAX_STEPS = 2000
# So many steps with equal rewards other than zero, and none with unequal ones, show a team reward.
EVIDENCE = 8
ENOUGH_EVIDENCE = 1000
MAX_INFO_KEYS = 64


def is_number(value: Any) -> bool:
    is_scalar = isinstance(value, np.ndarray) and value.ndim == 0 and value.dtype.kind in "biuf"
    return is_scalar or isinstance(value, numbers.Real | np.bool_)


@dataclass
class Findings:
    has_info_masks: bool = False
    info: dict[str, None] = field(default_factory=dict)
    equal_steps: int = 0
    has_unequal_step: bool = False

    @property
    def is_reward_copied(self) -> bool:
        return self.equal_steps >= EVIDENCE and not self.has_unequal_step

    def watch(self, rewards: Any, infos: Any) -> None:
        for info in filter(lambda own: isinstance(own, dict), infos.values()):
            self.has_info_masks |= spaces.mask(None, info) is not None
            keys = (key for key, value in info.items() if isinstance(key, str) and is_number(value))
            self.info |= dict.fromkeys(keys)
        if len(rewards) > 1:
            distinct = {float(reward) for reward in rewards.values()}
            self.has_unequal_step |= len(distinct) > 1
            self.equal_steps += distinct != {0.0}


def random_action(layout: spaces.Action, mask: Any, chance: np.random.Generator) -> Any:
    ends = (
        (-1 if low is None else low, 1 if high is None else high) for low, high in layout["bounds"]
    )
    drawn = [chance.uniform(min(low, high), max(low, high)) for low, high in ends]
    first = 0
    for count in layout["levels"]:
        allowed = np.flatnonzero([] if mask is None else mask[first : first + count])
        drawn.append(float(chance.choice(allowed if len(allowed) else np.arange(count))))
        first += count
    return spaces.action(layout, drawn)


def play(env: Any, actions: dict[Any, spaces.Action], seconds: float) -> Findings:
    """A whole episode, and more while the reward may be the team's, for at most `seconds`."""
    deadline = time.monotonic() + seconds
    findings, chance, steps = Findings(), np.random.default_rng(0), 0
    while True:
        observations, infos = making.reset(env, steps)
        findings.watch({}, infos)
        acting = list(env.agents)
        while acting and steps < MAX_STEPS and time.monotonic() < deadline:
            masks = {own: spaces.mask(observations.get(own), infos.get(own)) for own in acting}
            joint = {own: random_action(actions[own], masks[own], chance) for own in acting}
            observations, rewards, terminated, truncated, infos = env.step(joint)
            findings.watch(rewards, infos)
            acting = making.staying(env, terminated, truncated)
            steps += 1
        is_clear = findings.has_unequal_step or findings.equal_steps >= ENOUGH_EVIDENCE
        if is_clear or acting or len(actions) == 1 or not 0 < steps < MAX_STEPS:
            return findings


class Files:
    """The files under `folder` that an environment needs: its modules, and what it reads."""

    def __init__(self, folder: str) -> None:
        self.folder, self.is_watching = Path(folder), True
        self.read: set[str] = set()
        self.written: set[str] = set()
        sys.addaudithook(self.hear)

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self.is_watching and event == "open" and isinstance(arguments[0], str | os.PathLike):
            is_written = arguments[2] & (os.O_WRONLY | os.O_RDWR)
            (self.written if is_written else self.read).add(os.path.abspath(arguments[0]))

    def candidates(self) -> Iterator[Path]:
        yield from map(Path, self.read - self.written)
        for module in list(sys.modules.values()):
            file = Path(getattr(module, "__dict__", {}).get("__file__") or "")
            if self.is_own(file):
                # A package may import more of itself later.
                yield from file.parent.rglob("*.py") if file.stem == "__init__" else [file]

    def is_own(self, path: Path) -> bool:
        if not path.is_relative_to(self.folder):
            return False
        parts = path.relative_to(self.folder).parts
        is_hidden = any(part.startswith(".") or part == "__pycache__" for part in parts)
        is_installed = "site-packages" in parts or path.is_relative_to(sysconfig.get_path("stdlib"))
        return not is_hidden and not is_installed and path.is_file()

    def names(self) -> list[str]:
        self.is_watching = False
        own = filter(self.is_own, self.candidates())
        return sorted({path.relative_to(self.folder).as_posix() for path in own})
