"""Hosts replicas of a PettingZoo or Gymnasium environment."""

import os
import sys
from typing import Any

import numpy as np

from .. import spaces
from . import layouts, making, naming, probing
from .description import Agent, Description, Variable
from .serving import TERMINATED, TRUNCATED, Refusal, Row, Server, versions

SMALL_STATE = 512


def place(leaves: list[spaces.Leaf], column: int) -> list[spaces.Leaf]:
    for leaf in leaves:
        leaf["column"], column = column, column + leaf["width"]
    return leaves


def add_agent(
    world: Description, env: Any, key: Any, action: spaces.Action, settings: Any
) -> spaces.Seat:
    number, agent = len(world.agents), Agent(str(key), action["levels"], action["bounds"])
    first = world.action_width
    world.action_width += len(agent.levels) + len(agent.bounds)
    world.agents.append(agent)
    space = env.observation_space(key)
    leaves = place(list(layouts.leaves(space, agent.name)), world.width)
    if not leaves:
        raise Refusal("make", f"{agent.name} observes nothing")
    width = sum(leaf["width"] for leaf in leaves)
    names = naming.given_names(settings["variables"], agent.name, width)
    agent.observes = [
        world.add(own) for own in naming.variables(leaves, number, "observation", names)
    ]
    seat = spaces.Seat(
        leaves=leaves,
        presence=None,
        mask=None,
        action=action,
        action_column=first,
    )
    if agent.levels and (settings["info_masks"] or spaces.MASK in getattr(space, "spaces", ())):
        seat["mask"] = [world.width, world.width + sum(agent.levels)]
        agent.mask = world.add(Variable(number, "mask", sum(agent.levels)))
    if len(env.possible_agents) > 1 and not isinstance(env, making.Gymnasium):
        seat["presence"] = world.width
        agent.presence = world.add(Variable(number, "present", levels=2))
    return seat


def state_leaves(env: Any) -> list[spaces.Leaf]:
    try:
        state = env.state()
    except (AttributeError, NotImplementedError):
        raise Refusal("state", "this environment has no `state()`") from None
    plain = spaces.Leaf(path=[], column=0, width=int(np.size(state)), levels=[], starts=[])
    has_space = hasattr(env, "state_space")
    return list(layouts.leaves(env.state_space, "the state")) if has_space else [plain]


def has_small_state(env: Any) -> bool:
    try:
        return sum(sum(own["levels"]) or own["width"] for own in state_leaves(env)) <= SMALL_STATE
    except Refusal:
        return False


def add_state(world: Description, env: Any) -> list[spaces.Leaf]:
    leaves = place(state_leaves(env), world.width)
    for variable in naming.variables(leaves, None, "state", {}):
        variable.is_shared = True
        number = world.add(variable)
        for agent in world.agents:
            agent.critic_sees.append(number)
    return leaves


def mark_shared(world: Description, settings: Any) -> None:
    for key in settings["variables"]:
        pattern = key.rpartition(".")[0] or "*"
        if not any(naming.matches(pattern, agent.name) for agent in world.agents):
            raise Refusal("variables", f"no agent is called `{pattern}`")
    observed = [
        (agent.name, world.variables[own]) for agent in world.agents for own in agent.observes
    ]
    for pattern in settings["shared"]:
        named = [
            variable
            for agent, variable in observed
            if any(
                naming.matches(pattern, own) for own in (variable.name, f"{agent}.{variable.name}")
            )
        ]
        if not named:
            known = ", ".join(list(dict.fromkeys(own.name for _, own in observed))[:12])
            raise Refusal("shared", f"no variable is called `{pattern}`; there are {known}")
        for variable in named:
            variable.is_shared = True


def describe(settings: Any, seconds: float) -> Description:
    known, files = set(sys.modules), probing.Files(os.getcwd())
    env = making.make(settings["make"], settings["args"])
    actions = {own: layouts.action(env.action_space(own), own) for own in env.possible_agents}
    is_thorough = any(settings[key] is None for key in ("copied_reward", "info_masks", "info"))
    findings = probing.play(env, actions, seconds if is_thorough else 0)
    found = {
        "copied_reward": findings.is_reward_copied,
        "info_masks": findings.has_info_masks,
        "info": list(findings.info)[: probing.MAX_INFO_KEYS],
        "files": files.names(),
    }
    world = Description(settings["horizon"], ends_early=True)
    world.found = {key: value for key, value in found.items() if settings[key] is None}
    settings = settings | world.found
    if settings["state"] is None:
        # What one agent sees cannot explain a team's reward.
        is_needed = settings["copied_reward"] and has_small_state(env)
        settings["state"] = world.found["state"] = is_needed
    seats = [add_agent(world, env, own, action, settings) for own, action in actions.items()]
    mark_shared(world, settings)
    state = add_state(world, env) if settings["state"] else []
    env.close()
    world.has_team_reward = settings["copied_reward"]
    world.measures = [f"info_{key}" for key in settings["info"]]
    world.packages = versions(set(sys.modules) - known | {"numpy"})
    world.layout = {"seats": seats, "state": state, "width": world.width}
    return world


class Replica:
    def __init__(self, settings: Any, layout: Any) -> None:
        self.env = making.make(settings["make"], settings["args"])
        self.seats: dict[Any, spaces.Seat] = dict(zip(self.env.possible_agents, layout["seats"]))
        self.state, self.is_reward_copied = layout["state"], settings["copied_reward"]
        self.rewards = {own: layout["width"] + number for number, own in enumerate(self.seats)}
        self.team_reward = layout["width"]
        first = layout["width"] + (1 if self.is_reward_copied else len(self.seats))
        self.tallies = [(key, first + 2 * number) for number, key in enumerate(settings["info"])]
        self.acting: list[Any] = []

    def show(self, agents: list[Any], observations: Any, infos: Any, row: Row) -> None:
        for agent in agents:
            if agent not in self.seats:
                raise Refusal("make", f"{agent!r} has joined, but is not among `possible_agents`")
            spaces.show(self.seats[agent], observations[agent], infos.get(agent), row)
        if self.state:
            spaces.read(self.state, self.env.state(), row)

    def reset(self, seed: int, row: Row) -> None:
        observations, infos = making.reset(self.env, seed)
        self.acting = list(self.env.agents)
        self.show(self.acting, observations, infos, row)

    def pay(self, rewards: Any, row: Row) -> None:
        if not self.is_reward_copied:
            for agent, reward in rewards.items():
                row[self.rewards[agent]] = reward
            return
        # One that has only just joined has earned nothing yet.
        paid = {float(rewards[agent]) for agent in self.acting if agent in rewards}
        if len(paid) > 1 and np.isfinite(sum(paid)):
            cause = f"the agents' rewards in one step were {sorted(paid)}, so this must be false"
            raise Refusal("copied_reward", cause)
        row[self.team_reward] = sum(paid)

    def step(self, actions: list[float], row: Row) -> None:
        joint = {}
        for agent in self.acting:
            seat = self.seats[agent]
            joint[agent] = spaces.action(seat["action"], actions, seat["action_column"])
        observations, rewards, terminated, truncated, infos = self.env.step(joint)
        shown = staying = making.staying(self.env, terminated, truncated)
        if not staying:
            # Those that were only cut short show what would have come next.
            shown = [own for own in self.acting if truncated.get(own) and not terminated.get(own)]
            row[-1] = TRUNCATED if shown else TERMINATED
            shown = [own for own in shown or self.acting if own in observations]
        self.show(shown, observations, infos, row)
        self.pay(rewards, row)
        self.acting = staying
        for key, at in self.tallies:
            for info in infos.values():
                if isinstance(info, dict) and probing.is_number(value := info.get(key)):
                    row[at] += value
                    row[at + 1] += 1

    def close(self) -> None:
        self.env.close()


serve = Server(describe, Replica).serve
