"""Reads the layouts of Gymnasium's spaces."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..spaces import MASK, Action, Leaf
from .serving import Refusal

MAX_CHOICES = 65_536


def kinds(space: Any) -> set[str]:
    return {kind.__name__ for kind in type(space).__mro__}


def choices(space: Any) -> tuple[list[int], list[int]]:
    """The levels of each number of a discrete space, and the first of each."""
    levels = np.ravel(space.n if "Discrete" in kinds(space) else space.nvec)
    return levels.tolist(), (np.ravel(getattr(space, "start", 0)) + 0 * levels).tolist()


def leaves(space: Any, whose: str, path: tuple[Any, ...] = ()) -> Iterator[Leaf]:
    kind = kinds(space)
    if "Dict" in kind:
        for key, part in space.spaces.items():
            if path or key != MASK:
                yield from leaves(part, whose, (*path, key))
    elif "Tuple" in kind:
        for place, part in enumerate(space.spaces):
            yield from leaves(part, whose, (*path, place))
    elif kind & {"Discrete", "MultiDiscrete"}:
        levels, starts = choices(space)
        yield Leaf(path=list(path), column=0, width=len(levels), levels=levels, starts=starts)
    elif kind & {"Box", "MultiBinary"}:
        if width := int(np.prod(space.shape)):
            yield Leaf(path=list(path), column=0, width=width, levels=[], starts=[])
    else:
        raise Refusal(
            "make",
            f"{whose} has a {type(space).__name__} space, which has no fixed list of numbers; "
            "use Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple",
        )


def action(space: Any, agent: str) -> Action:
    kind = kinds(space)
    layout = Action(levels=[], starts=[], bounds=[], shape=None, dtype=str(space.dtype))
    if kind & {"Discrete", "MultiDiscrete"}:
        layout["levels"], layout["starts"] = choices(space)
    elif "MultiBinary" in kind:
        count = int(np.prod(space.shape))
        layout["levels"], layout["starts"] = [2] * count, [0] * count
    elif "Box" in kind and np.issubdtype(space.dtype, np.integer):
        layout["starts"] = space.low.ravel().tolist()
        layout["levels"] = [
            high - low + 1 for low, high in zip(layout["starts"], space.high.ravel().tolist())
        ]
    elif "Box" in kind:
        ends = zip(space.low.ravel().tolist(), space.high.ravel().tolist())
        layout["bounds"] = [[end if abs(end) < 1e30 else None for end in pair] for pair in ends]
    else:
        raise Refusal(
            "make",
            f"{agent} acts in a {type(space).__name__} space; "
            "actions can be Discrete, MultiDiscrete, MultiBinary or Box",
        )
    if sum(layout["levels"]) > MAX_CHOICES:
        raise Refusal("make", f"{agent} has more than {MAX_CHOICES} choices")
    if "Discrete" not in kind:
        layout["shape"] = list(space.shape)
    return layout
