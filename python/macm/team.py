"""Loads the team of a run directory. `src/store/team.rs` writes its description."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from safetensors.numpy import load_file

from . import spaces
from .policy import Policy, Vector, draw

FORMAT_VERSION = 1


class Member:
    def __init__(self, description: Mapping[str, Any], policy: Policy) -> None:
        self.policy, self.memory = policy, policy.blank
        self.seat: spaces.Seat = description["seat"]
        first, features = description["mask_column"], description["features"]
        self.mask = (
            None if first is None else slice(first, first + sum(self.seat["action"]["levels"]))
        )
        self.columns = np.array([own["column"] for own in features], int)
        self.levels, self.centres, self.factors = (
            np.array([own.get(key, -1) for own in features], np.float32)
            for key in ("level", "centre", "factor")
        )

    def act(self, row: Vector, chance: np.random.Generator | None) -> Any:
        values = row[self.columns]
        features = np.where(
            self.levels < 0, (values - self.centres) * self.factors, values == self.levels
        )
        outputs, self.memory = self.policy.outputs(features, self.memory)
        action = self.seat["action"]
        return spaces.action(
            action, draw(action, outputs, row[self.mask] if self.mask else None, chance)
        )


class Team:
    """Plays one episode at a time."""

    def __init__(
        self, members: dict[str, Member], width: int, chance: np.random.Generator | None
    ) -> None:
        self._members, self._width, self._chance = members, width, chance

    @property
    def agents(self) -> list[str]:
        return list(self._members)

    def reset(self) -> None:
        """Clears what the policies remember. Call it when an episode starts."""
        for member in self._members.values():
            member.memory = member.policy.blank

    def act(
        self, observations: Mapping[Any, Any], infos: Mapping[Any, Any] | None = None
    ) -> dict[Any, Any]:
        """An action for each agent in `observations`. `infos` is needed only if it holds the action masks."""
        row = np.zeros(self._width, np.float32)
        for agent, observation in observations.items():
            if str(agent) not in self._members:
                raise KeyError(f"no agent is called {agent!r}; the team has {self.agents[:12]}")
            seat, info = self._members[str(agent)].seat, (infos or {}).get(agent)
            if seat["mask"] and infos is None and spaces.mask(observation, None) is None:
                raise ValueError(
                    f"{agent} was trained with action masks; pass the `infos` that hold them"
                )
            spaces.show(seat, observation, info, row)
        for name in self._members.keys() - map(str, observations):
            self._members[name].memory = self._members[name].policy.blank
        return {own: self._members[str(own)].act(row, self._chance) for own in observations}


def load_team(
    run_dir: str | os.PathLike[str],
    actions: Literal["greedy", "sampled"] | None = None,
    seed: int | None = None,
) -> Team:
    """The team of a finished run. By default it takes `actions` as it did in the run's tests."""
    path = Path(run_dir) / "policies" / "team.json"
    if not path.is_file():
        raise FileNotFoundError(f"{run_dir} is not a finished run: there is no {path}")
    description = json.loads(path.read_text(encoding="utf-8"))
    if (version := description.get("format_version")) != FORMAT_VERSION:
        raise ValueError(f"{path} has version {version} of the format, not {FORMAT_VERSION}")
    if (actions := actions or description["actions"]) not in ("greedy", "sampled"):
        raise ValueError(f'actions must be "greedy" or "sampled", not {actions!r}')
    tensors: dict[str, dict[str, Vector]] = defaultdict(dict)
    for part in path.parent.glob("part-*.safetensors"):
        for full_name, values in load_file(part).items():
            owner, _, name = full_name.rpartition("/")
            tensors[owner][name] = values
    policies, members = {owner: Policy(own) for owner, own in tensors.items()}, {}
    for agent in description["agents"]:
        if agent["algorithm"] != "ppo":
            raise ValueError(
                f"{agent['name']} learned by {agent['algorithm']}; only ppo can be loaded"
            )
        if agent["owner"] not in policies:
            raise FileNotFoundError(f"{path.parent} holds no policy for {agent['name']}")
        members[agent["name"]] = Member(agent, policies[agent["owner"]])
    chance = np.random.default_rng(seed) if actions == "sampled" else None
    return Team(members, description["width"], chance)
