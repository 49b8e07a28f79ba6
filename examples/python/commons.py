"""Villages fish in a ring of lakes. A heavy catch leaves less for the next village downstream."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box
from pettingzoo import ParallelEnv


class Commons(ParallelEnv):  # type: ignore[misc]
    def __init__(self, villages: int = 4) -> None:
        self.metadata = {"name": "commons"}
        self.possible_agents = [f"village_{number}" for number in range(villages)]
        self.seen, self.effort = Box(0, 1, (2,)), Box(0, 1, (1,))

    def observation_space(self, agent: str) -> Box:
        return self.seen

    def action_space(self, agent: str) -> Box:
        return self.effort

    def observe(self) -> dict[str, Any]:
        self.prices = self.chance.uniform(size=len(self.agents))
        return dict(zip(self.agents, np.stack([self.fish, self.prices], 1, dtype=np.float32)))

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self.agents, self.day = list(self.possible_agents), 0
        self.chance, self.fish = np.random.default_rng(seed), np.ones(len(self.agents))
        return self.observe(), {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        agents, efforts = self.agents, np.concatenate([actions[own] for own in self.agents])
        rewards = dict(zip(agents, self.prices * efforts + self.fish - 1))
        infos = {agent: {"effort": effort} for agent, effort in zip(agents, efforts)}
        self.fish, self.day = 1 - 0.5 * np.roll(efforts, 1), self.day + 1
        observations, is_over = self.observe(), self.day == 30
        self.agents = [] if is_over else agents
        ended = dict.fromkeys(agents, False), dict.fromkeys(agents, is_over)
        return observations, rewards, *ended, infos
