"""The fixed facts of a town, read from a running SUMO: its signals, their movements and its roads."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import libsumo

from .naming import matches
from .serving import Refusal
from .signals import Phase, Programme, greens

# Static, actuated and delay-based. Rail signals and NEMA controllers keep their own logic.
CONTROLLABLE_TYPES = {0, 3, 5}
# How far along the roads the next signal is looked for, in metres.
REACH = 1000.0


@dataclass
class Movement:
    """The links from one road that are green in the same stages."""

    edge: str
    stages: tuple[int, ...]
    links: list[int]
    exits: list[str]
    is_crossing: bool


@dataclass
class Junction:
    name: str
    phases: list[Phase]
    offset: str
    programme: Programme
    movements: list[Movement]
    position: list[float]


def junction(name: str, settings: Any) -> Junction | None:
    lights = libsumo.trafficlight
    logic = next(
        (
            own
            for own in lights.getAllProgramLogics(name)
            if own.programID == lights.getProgram(name)
        ),
        None,
    )
    links = lights.getControlledLinks(name)
    if logic is None or logic.type not in CONTROLLABLE_TYPES or not any(links):
        return None
    phases = [
        Phase(own.state, own.duration, own.minDur * (own.minDur < own.maxDur))
        for own in logic.phases
    ]
    # Only a walking area's or a crossing's lane is an internal one.
    crossings = frozenset(at for at, own in enumerate(links) if own and own[0][0].startswith(":"))
    rules = (settings[key] for key in ("interval", "min_green", "max_red"))
    programme = Programme(phases, crossings, *rules)
    if not programme.is_controllable:
        return None
    if programme.max_red < programme.round:
        raise Refusal("max_red", f"{name} needs {programme.round:g} s to give each stage a turn")
    movements: dict[tuple[str, tuple[int, ...]], Movement] = {}
    for link, connections in enumerate(links):
        stages = tuple(at for at, own in enumerate(programme.stages) if link in greens(own))
        for source, target, _ in connections[:1]:
            edge = libsumo.lane.getEdgeID(source)
            fresh = Movement(edge, stages, [], [], link in crossings)
            movement = movements.setdefault((edge, stages), fresh)
            movement.links.append(link)
            movement.exits += [target] * (target not in movement.exits)
    ends = [libsumo.lane.getShape(own[0][0])[-1] for own in links if own]
    x, y = (sum(axis) / len(ends) for axis in zip(*ends))
    offset = lights.getParameter(name, "offset") or "0"
    return Junction(name, phases, offset, programme, list(movements.values()), [x, -y])


def junctions(settings: Any) -> list[Junction]:
    """Those that the topology has chosen."""
    names, patterns = sorted(libsumo.trafficlight.getIDList()), settings["signals"]
    chosen = (name for name in names if any(matches(pattern, name) for pattern in patterns))
    found = [own for name in chosen if (own := junction(name, settings))]
    for pattern in patterns:
        if not any(matches(pattern, own.name) for own in found):
            known = f"; there are {', '.join(names[:12])}" if names else ""
            cause = f"no signal with a choice of green phases is called `{pattern}`{known}"
            raise Refusal("signals", cause)
    return found


def entrances(town: list[Junction]) -> dict[str, tuple[int, int]]:
    """For each road that ends at a signal, that signal and its first movement from there."""
    pairs = (
        (number, at, own) for number, one in enumerate(town) for at, own in enumerate(one.movements)
    )
    return {own.edge: (number, at) for number, at, own in reversed(list(pairs))}


def next_signals(lanes: list[str], ends: dict[str, tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """The `ends` that traffic on `lanes` can reach without passing another, nearest first."""
    frontier, seen = [(0.0, lane) for lane in sorted(lanes)], set(lanes)
    while frontier:
        distance, lane = heapq.heappop(frontier)
        if end := ends.get(libsumo.lane.getEdgeID(lane)):
            yield end
        elif (distance := distance + libsumo.lane.getLength(lane)) < REACH:
            for following in sorted({link[0] for link in libsumo.lane.getLinks(lane)} - seen):
                seen.add(following)
                heapq.heappush(frontier, (distance, following))


def roads() -> list[list[list[float]]]:
    """With y growing downwards."""
    lanes = (own for own in libsumo.lane.getIDList() if own.endswith("_0") and own[0] != ":")
    return [[[round(x), round(-y)] for x, y in libsumo.lane.getShape(lane)] for lane in lanes]
