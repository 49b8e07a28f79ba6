"""Small environments whose best returns are known. Each checks the actions that it is given."""

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Game(ParallelEnv):
    length = 4
    seen = {"a": spaces.Discrete(2), "b": spaces.Discrete(2)}
    moves = {"a": spaces.Discrete(2), "b": spaces.Discrete(2)}

    def __init__(self, **settings):
        vars(self).update(settings)
        self.possible_agents = list(self.seen)

    def observation_space(self, agent):
        return self.seen[agent]

    def action_space(self, agent):
        return self.moves[agent]

    def draw(self, agent):
        return int(self.chance.integers(2))

    def pay(self, agent, action):
        return action == self.shown[agent]

    def present(self):
        return list(self.seen)

    def info(self, agent):
        return {}

    def ending(self, actions):
        """Whether the episode is terminated, and whether it is truncated."""
        return self.age == self.length, False

    def observe(self, agents):
        self.shown = {own: self.draw(own) for own in agents}
        return dict(self.shown), {own: self.info(own) for own in agents}

    def reset(self, seed=None, options=None):
        self.chance, self.age = np.random.default_rng(seed), 0
        self.agents = self.present()
        return self.observe(self.agents)

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert all(self.moves[own].contains(action) for own, action in actions.items()), actions
        rewards = {own: float(self.pay(own, action)) for own, action in actions.items()}
        self.age += 1
        terminated, truncated = self.ending(actions)
        self.agents = [] if terminated or truncated else self.present()
        everyone = list(dict.fromkeys([*actions, *self.agents]))
        observations, infos = self.observe(everyone)
        left = {own: own not in self.agents and not truncated for own in everyone}
        return observations, rewards, left, dict.fromkeys(everyone, truncated), infos


class Mixed(Game):
    """Each agent earns 1 for repeating a bit that is hidden in another kind of space."""

    seen = {
        "box": spaces.Box(0, 1e4, (2, 2)),
        "dict": spaces.Dict(
            {"bit": spaces.Discrete(2, start=5), "more": spaces.Dict({"noise": spaces.Box(0, 1)})}
        ),
        "tuple": spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([3, 2], start=[1, -1])]),
        "whole": spaces.Discrete(2),
    }
    moves = {
        "box": spaces.Box(np.float32([10, -np.inf]), np.float32([20, np.inf])),
        "dict": spaces.MultiDiscrete([2, 3], start=[0, 4]),
        "tuple": spaces.Discrete(2, start=-1),
        "whole": spaces.MultiBinary(2),
    }

    def draw(self, agent):
        bit = super().draw(agent)
        return {
            "box": np.float32([[7, 0], [5000 + 900 * bit, 1]]),
            "dict": {"more": {"noise": self.chance.random(1, np.float32)}, "bit": 5 + bit},
            "tuple": (np.int8([0, 1]), np.array([3, bit - 1])),
            "whole": bit,
        }[agent]

    def pay(self, agent, action):
        shown = self.shown[agent]
        if agent == "box":
            return 1 - abs(action[0] - (17 if shown[1, 0] > 5000 else 12)) / 10
        if agent == "dict":
            return list(action) == [shown["bit"] - 5, shown["bit"]]
        return action == shown[1][1] if agent == "tuple" else list(action) == [shown, 1 - shown]


class Masked(Game):
    """The highest action that is allowed pays 1. One mask is in the observation, and one in the info."""

    seen = {
        "a": spaces.Dict({"observation": spaces.Discrete(3), "action_mask": spaces.MultiBinary(4)}),
        "b": spaces.Discrete(3),
    }
    moves = dict.fromkeys("ab", spaces.Discrete(4))

    def draw(self, agent):
        top = int(self.chance.integers(3))
        return (
            {"observation": top, "action_mask": np.int8(np.arange(4) <= top)}
            if agent == "a"
            else top
        )

    def info(self, agent):
        return {"action_mask": np.int8(np.arange(4) <= self.shown["b"])} if agent == "b" else {}

    def pay(self, agent, action):
        top = self.shown[agent]["observation"] if agent == "a" else self.shown[agent]
        assert action <= top
        return action == top


class Shifts(Game):
    """One agent works the first two steps, one the last two, and one all four."""

    seen = moves = dict.fromkeys(["early", "late", "steady"], spaces.Discrete(2))

    def present(self):
        return ["early" if self.age < 2 else "late", "steady"]


class Cue(Game):
    """The first step shows a bit, and the last pays for it. Otherwise 2 is shown."""

    seen, moves, length = {"a": spaces.Discrete(3)}, {"a": spaces.Discrete(2)}, 3

    def draw(self, agent):
        self.cue = super().draw(agent) if self.age == 0 else self.cue
        return self.cue if self.age == 0 else 2

    def pay(self, agent, action):
        return self.age == self.length - 1 and action == self.cue


class Exit(Game):
    """Action 0 pays 1 and terminates. Action 1 pays 0.5, and ends as `is_cut` says."""

    seen = {"a": spaces.Discrete(1)}

    def draw(self, agent):
        return 0

    def pay(self, agent, action):
        return 1 - action / 2

    def ending(self, actions):
        is_truncated = self.is_cut and actions["a"] == 1
        return not is_truncated, is_truncated


class Together(Game):
    """Both get the same reward, and it rests on a state that neither sees."""

    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        is_unequal = getattr(self, "differs_at", None) == self.age
        shared = {own: sum(rewards.values()) / 2 + is_unequal * (own == "a") for own in rewards}
        return observations, shared, *rest

    def info(self, agent):
        return {"age": np.int64(self.age), "note": "text", "=cell": 2.5, "row": np.ones(3)}

    def state(self):
        return np.float32([self.age, 1])


class Lone(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.bit = int(self.np_random.integers(2))
        return self.bit, {}

    def step(self, action):
        return self.bit, float(action == self.bit), False, False, {}


class Chess(AECEnv):
    metadata = {"name": "chess_v9"}


class Wordy(Game):
    seen = {"a": spaces.Text(5)}
