"""What a host tells macm of its world. `src/hosted/description.rs` makes a `Spec` of it."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Variable:
    owner: int | None
    name: str
    width: int = 1
    # How many values a discrete one has.
    levels: int | None = None
    is_shared: bool = False


@dataclass
class Agent:
    name: str
    # A choice for each of `levels`, or else a point within `bounds`, in which None is infinite.
    levels: list[int]
    bounds: list[list[float | None]] = field(default_factory=list)
    observes: list[int] = field(default_factory=list)
    critic_sees: list[int] = field(default_factory=list)
    mask: int | None = None
    presence: int | None = None
    links: list[int] = field(default_factory=list)
    position: list[float] | None = None


@dataclass
class Description:
    horizon: int
    ends_early: bool = False
    agents: list[Agent] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    width: int = 0
    action_width: int = 0
    has_team_reward: bool = False
    measures: list[str] = field(default_factory=list)
    # How many of the measures, at the end, are costs of the world's parts.
    parts: int = 0
    roads: list[list[list[float]]] = field(default_factory=list)
    packages: dict[str, str] = field(default_factory=dict)
    # The settings that were left out, as they were found to be.
    found: dict[str, Any] = field(default_factory=dict)
    # Sent back to every host that plays.
    layout: Any = None

    def add(self, variable: Variable) -> int:
        """Gives `variable` the next free columns, and returns its number."""
        self.variables.append(variable)
        self.width += variable.width
        return len(self.variables) - 1
