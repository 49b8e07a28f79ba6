"""Makes the user's environment, with the interface of a PettingZoo parallel one whatever it had."""

import copy
import importlib
import pkgutil
import random
import sys
from difflib import get_close_matches
from functools import reduce
from typing import Any

import numpy as np

from .layouts import kinds
from .serving import Refusal

Outcome = tuple[dict[str, Any], dict[str, Any], dict[str, Any], dict[str, Any], dict[str, Any]]


class Gymnasium:
    """One agent, or one for each place in tuples of spaces if the environment has `n_agents`."""

    def __init__(self, env: Any) -> None:
        self.env, self.close = env, env.close
        count = getattr(env.unwrapped, "n_agents", None)
        self.is_team = all(
            "Tuple" in kinds(space) and len(space) == count
            for space in (env.observation_space, env.action_space)
        )
        team = range(len(env.action_space)) if self.is_team else None
        self.possible_agents = ["agent"] if team is None else [f"agent_{own}" for own in team]
        self.agents = self.possible_agents
        self.observation_space = self.each(env.observation_space).__getitem__
        self.action_space = self.each(env.action_space).__getitem__
        self.nobody = dict.fromkeys(self.agents, False)

    def each(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.agents, values)) if self.is_team else {"agent": values}

    def all(self, value: Any) -> dict[str, Any]:
        """A value for each agent, whether they have one each or one between them."""
        if value is False:
            return self.nobody
        is_each = isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) > 0
        return dict(zip(self.agents, value)) if is_each else dict.fromkeys(self.agents, value)

    def reset(self, seed: int) -> tuple[dict[str, Any], dict[str, Any]]:
        observation, info = self.env.reset(seed=seed)
        return self.each(observation), dict.fromkeys(self.agents, info)

    def step(self, actions: dict[str, Any]) -> Outcome:
        joint = tuple(actions.values()) if self.is_team else actions["agent"]
        observation, reward, terminated, truncated, info = self.env.step(joint)
        ends = self.all(terminated), self.all(truncated)
        return self.each(observation), self.all(reward), *ends, dict.fromkeys(self.agents, info)


def maker(name: str) -> Any:
    module, _, attribute = name.partition(":")
    try:
        return reduce(getattr, attribute.split("."), importlib.import_module(module))
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        cause = f"there is no module `{error.name}`, neither beside the topology nor installed"
        parent, _, last = str(error.name).rpartition(".")
        places = getattr(sys.modules.get(parent), "__path__", ["."])
        for near in get_close_matches(last, [own.name for own in pkgutil.iter_modules(places)], 1):
            cause += f"; did you mean `{near}`?"
        raise Refusal("make", cause) from None
    except AttributeError as error:
        if error.name not in attribute.split("."):
            raise
        raise Refusal("make", f"`{module}` has no `{attribute}`") from None


def make(name: str, arguments: dict[str, Any]) -> Any:
    env = maker(name)(**copy.deepcopy(arguments))
    if hasattr(env, "agent_iter"):
        if not env.metadata.get("is_parallelizable"):
            title = env.metadata.get("name", name)
            raise Refusal(
                "make", f"{title} is turn-based, and macm needs all agents to act at once"
            )
        return importlib.import_module("pettingzoo.utils.conversions").aec_to_parallel(env)
    if hasattr(env, "possible_agents"):
        return env
    if "Env" in kinds(env):
        return Gymnasium(env)
    raise Refusal(
        "make",
        f"it returns a {type(env).__name__}, which is neither a PettingZoo environment with "
        "`possible_agents` nor a Gymnasium one",
    )


def reset(env: Any, seed: int) -> tuple[Any, Any]:
    """Seeds the global generators too, as some environments draw from them."""
    random.seed(seed)
    np.random.seed(seed)
    observations, infos = env.reset(seed=seed)
    return observations, infos


def staying(env: Any, terminated: Any, truncated: Any) -> list[Any]:
    return [own for own in env.agents if not (terminated.get(own) or truncated.get(own))]
