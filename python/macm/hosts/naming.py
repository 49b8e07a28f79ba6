"""Cuts an observation into variables, by its parts and by the names that the topology gives."""

import re
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import groupby

from ..spaces import Leaf
from .description import Variable
from .serving import Refusal

RESERVED = {"action", "reward", "mask", "present"}


def matches(pattern: str, name: str) -> bool:
    """Only `*` and `?` are wildcards, as elsewhere in a topology."""
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def given_names(names: dict[str, int | str], agent: str, width: int) -> dict[int, str]:
    """The name of each column of the flattened observation of `agent` that has one."""
    columns: dict[int, str] = {}
    for key, place in names.items():
        pattern, _, name = key.rpartition(".")
        span = re.fullmatch(r"\s*(\d+)\s*(?:[-–]\s*(\d+)\s*)?", str(place))
        if not span or int(span[1]) > int(span[2] or span[1]):
            raise Refusal("variables", f'{key} must be a column or a range such as "2-5"')
        if name in RESERVED:
            raise Refusal("variables", f"a variable cannot be called `{name}`")
        if not matches(pattern or "*", agent):
            continue
        first, last = int(span[1]), int(span[2] or span[1])
        if last >= width:
            raise Refusal("variables", f"{key}: {agent} observes only columns 0 to {width - 1}")
        for column in range(first, last + 1):
            if columns.setdefault(column, name) != name:
                raise Refusal("variables", f"{key} overlaps {columns[column]} in column {column}")
    return columns


def variables(
    leaves: list[Leaf], owner: int | None, whole: str, names: dict[int, str]
) -> Iterator[Variable]:
    """One for each discrete column, and one for each run of real columns with one name or none."""
    pieces, start = [], 0
    for leaf in leaves:
        keys = "_".join(map(str, leaf["path"]))
        is_own_name = keys and isinstance(leaf["path"][0], str) and keys not in RESERVED
        plain = keys if is_own_name and owner is not None else "_".join(filter(None, [whole, keys]))
        is_discrete = bool(leaf["levels"])
        kinds = [(names.get(start + own), own * is_discrete) for own in range(leaf["width"])]
        for (name, _), run in groupby(range(leaf["width"]), kinds.__getitem__):
            first, *rest = run
            levels = leaf["levels"][first] if is_discrete else None
            pieces.append((start + first, Variable(owner, name or plain, 1 + len(rest), levels)))
        start += leaf["width"]
    uses = Counter(variable.name for _, variable in pieces)
    for column, variable in pieces:
        if uses[variable.name] > 1:
            variable.name += f"_{column}"
        yield variable
