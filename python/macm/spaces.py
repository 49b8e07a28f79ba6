"""Gymnasium's spaces as flat numbers, for the host that trains and the team that is loaded alike.

The layouts are plain data, so a stored team needs no Gymnasium.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

MASK = "action_mask"


class Leaf(TypedDict):
    """One part of an observation: the keys that lead to it, and its columns."""

    path: list[Any]
    column: int
    width: int
    # For each column of a discrete part, how many values it has and the first of them.
    levels: list[int]
    starts: list[int]


class Action(TypedDict):
    """A choice for each of `levels`, or else a point within `bounds`, in which None is infinite."""

    levels: list[int]
    starts: list[int]
    bounds: list[list[float | None]]
    # None for a plain integer.
    shape: list[int] | None
    dtype: str


class Seat(TypedDict):
    """An agent's place in a world's row of variables, and in its joint action."""

    leaves: list[Leaf]
    presence: int | None
    mask: list[int] | None
    action: Action
    action_column: int


def read(leaves: Sequence[Leaf], observation: Any, row: NDArray[np.float32]) -> None:
    """Writes an observation into its columns of `row`."""
    for leaf in leaves:
        part, at, width = observation, leaf["column"], leaf["width"]
        for key in leaf["path"]:
            part = part[key]
        if type(part) is not np.ndarray or part.ndim != 1:
            part = np.ravel(part)
        if part.size != width:
            place = "".join(f"[{key!r}]" for key in leaf["path"])
            raise ValueError(f"observation{place} has {part.size} numbers, and its space {width}")
        row[at : at + width] = part - leaf["starts"] if leaf["levels"] else part


def mask(observation: Any, info: Any) -> NDArray[Any] | None:
    """The allowed choices, from either place where PettingZoo's environments put them."""
    for holder in observation, info:
        if isinstance(holder, Mapping) and holder.get(MASK) is not None:
            given = holder[MASK]
            is_nested = isinstance(given, tuple | list) and np.ndim(given[0]) > 0
            flags: NDArray[Any] = (np.concatenate(given) if is_nested else np.ravel(given)) != 0
            return flags
    return None


def action(layout: Action, numbers: Sequence[float], first: int = 0) -> Any:
    """The action that starts at `first` of `numbers`, as its space holds it."""
    if layout["shape"] is None:
        return int(numbers[first]) + layout["starts"][0]
    own = numbers[first : first + len(layout["levels"] or layout["bounds"])]
    values = np.add(own, layout["starts"]) if layout["levels"] else own
    return np.array(values, layout["dtype"]).reshape(layout["shape"])


def show(seat: Seat, observation: Any, info: Any, row: NDArray[np.float32]) -> None:
    """Writes all that an agent which is present has been told."""
    read(seat["leaves"], observation, row)
    if seat["presence"] is not None:
        row[seat["presence"]] = 1
    if seat["mask"]:
        allowed = mask(observation, info)
        row[slice(*seat["mask"])] = 1 if allowed is None else allowed
