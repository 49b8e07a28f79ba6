"""Hosts one replica of a town. `libsumo` holds a single simulation in a process."""

import math
import shutil
import tempfile
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import libsumo
import numpy as np

from . import scenario, town
from .description import Agent, Description, Variable
from .sensors import COUNTS, Sensors
from .serving import TRUNCATED, Refusal, Row, Server, versions
from .signals import Signal

MEASURES = ["delay", "delay_95", "kept_out", "teleports", "collisions"]
# The longest green of the actuated baseline, as a multiple of the programme's and in seconds.
LONGEST_GREEN = (1.5, 50.0)
# Time in a stage is counted up to this.
LONG_GREEN = 60.0


def start(command: list[str]) -> None:
    try:
        libsumo.start(command)
    except (libsumo.TraCIException, libsumo.FatalTraCIError) as cause:
        raise Refusal("path", f"SUMO cannot load it: {cause}") from None


def survey(settings: Any, scratch: Path) -> list[town.Junction]:
    """Leaves SUMO running."""
    start(scenario.command(settings, scratch, [], ()))
    step = libsumo.simulation.getDeltaT()
    if abs(math.remainder(settings["interval"], step)) > 1e-6:
        raise Refusal("interval", f"must be a multiple of the step length, {step:g} s")
    return town.junctions(settings)


def approaches(junctions: list[town.Junction]) -> list[tuple[str, str]]:
    """The signal and the road of each movement."""
    return [(own.name, movement.edge) for own in junctions for movement in own.movements]


def describe(settings: Any, _: float) -> Description:
    found, layout = scenario.fill_in(settings), scenario.portable(settings)
    settings = settings | found
    steps = (settings["end"] - settings["begin"]) / settings["interval"]
    if steps <= 0:
        raise Refusal("end", f"must be after the begin, {settings['begin']:g} s")
    world = Description(
        math.ceil(steps), found=found, layout=layout, packages=versions({"libsumo"})
    )
    with tempfile.TemporaryDirectory() as scratch:
        junctions = survey(settings, Path(scratch))
    ends = town.entrances(junctions)
    for number, own in enumerate(junctions):
        stages, movements = len(own.programme.stages), len(own.movements)
        exits = [lane for movement in own.movements for lane in movement.exits]
        links = sorted({other for other, _ in town.next_signals(exits, ends)} - {number})
        variables = [
            Variable(number, "stage", levels=stages, is_shared=True),
            Variable(number, "green_seconds"),
            *(Variable(number, name, movements, is_shared=name == "queue") for name in COUNTS),
            *(Variable(number, name, stages) for name in ("wave", "pressure", "allowed")),
        ]
        observes = [world.add(variable) for variable in variables]
        world.agents.append(
            Agent(
                own.name,
                [stages],
                observes=observes,
                mask=observes[-1],
                links=links,
                position=own.position,
            )
        )
    for number, agent in enumerate(world.agents):
        for other in agent.links:
            world.agents[other].links = sorted({*world.agents[other].links, number})
    parts = [f"{edge} at {name}" for name, edge in dict.fromkeys(approaches(junctions))]
    world.measures, world.parts, world.roads = MEASURES + parts, len(parts), town.roads()
    libsumo.close()
    return world


def actuated(junction: town.Junction) -> Element:
    """The town's own phases, with each green extended by SUMO's detectors."""
    logic = Element(
        "tlLogic", id=junction.name, type="actuated", programID="macm", offset=junction.offset
    )
    least = dict(zip(junction.programme.stages, junction.programme.min_greens))
    for phase in junction.phases:
        times = {"duration": phase.duration}
        if phase.state in least:
            most = max(LONGEST_GREEN[0] * phase.duration, LONGEST_GREEN[1])
            times |= {"minDur": least[phase.state], "maxDur": most}
        logic.append(
            Element("phase", {key: str(own) for key, own in times.items()}, state=phase.state)
        )
    return logic


class Replica:
    def __init__(self, settings: Any, _: Any) -> None:
        self.settings, self.interval = settings, settings["interval"]
        with tempfile.TemporaryDirectory() as scratch:
            self.junctions = survey(settings, Path(scratch))
        libsumo.close()
        self.scratch: Path | None = None
        roads = approaches(self.junctions)
        numbers = {road: number for number, road in enumerate(dict.fromkeys(roads))}
        self.approach_of = np.array([numbers[road] for road in roads])
        self.served = [
            np.array(
                [
                    [stage in one.stages for stage in range(len(own.programme.stages))]
                    for one in own.movements
                ],
                float,
            )
            for own in self.junctions
        ]

    def reset(self, seed: int, row: Row) -> None:
        self.close()
        settings, self.scratch = self.settings, Path(tempfile.mkdtemp(prefix="macm-sumo-"))
        items = [actuated(own) for own in self.junctions if settings["control"] == "actuated"]
        self.trips = self.scratch / "trips.xml"
        if settings["log"]:
            log = Path(settings["log"])
            log.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix=f"{settings['control']}-{seed}-", dir=log))
            self.trips, states = folder / "trips.xml", str(folder / "signals.xml")
            items += [
                Element("timedEvent", type="SaveTLSStates", source=own.name, dest=states)
                for own in self.junctions
            ]
        more = [scenario.write_additional(self.scratch / "own.add.xml", items)]
        taken = {own.name for own in self.junctions if settings["control"] != "programme"}
        command = scenario.command(settings, self.scratch, more, taken)
        start([*command, f"--seed={seed % 2**31}", *scenario.Trips.options(self.trips)])
        self.now, self.sensors = settings["begin"], Sensors(self.junctions, self.interval)
        self.signals = [Signal(own.programme, self.now) for own in self.junctions]
        self.due = [(self.now, own.name, own.programme.stages[0]) for own in self.junctions]
        self.totals = np.zeros(len(self.approach_of))
        self.observe(row)

    def observe(self, row: Row) -> int:
        """Writes the variables and the rewards, and returns the next column."""
        (counts, lost), starts = self.sensors.read(), self.sensors.starts
        waves, pressures = counts[:3].sum(0), counts[0] - self.sensors.blocked()
        parts: list[Any] = []
        for signal, served, first, last in zip(self.signals, self.served, starts, starts[1:]):
            parts += [
                (signal.stage, min(self.now - signal.green_since, LONG_GREEN)),
                counts[:, first:last].ravel(),
                waves[first:last] @ served,
                pressures[first:last] @ served,
                signal.allowed(self.now),
            ]
        numbers = np.concatenate([*parts, -np.add.reduceat(lost, starts[:-1])])
        row[: len(numbers)] = numbers
        self.totals += lost
        return len(numbers)

    def step(self, actions: list[float], row: Row) -> None:
        end = min(self.now + self.interval, self.settings["end"])
        if self.settings["control"] == "agents":
            for own, signal, choice in zip(self.junctions, self.signals, actions):
                self.due += [
                    (time, own.name, state) for time, state in signal.ask(int(choice), self.now)
                ]
            self.due.sort(key=lambda change: change[0])
            while self.due and self.due[0][0] < end:
                time, name, state = self.due.pop(0)
                self.run_until(time)
                libsumo.trafficlight.setRedYellowGreenState(name, state)
        self.run_until(end)
        column = self.observe(row)
        if end >= self.settings["end"]:
            row[column:-1:2], row[column + 1 : -1 : 2], row[-1] = self.finish(), 1, TRUNCATED

    def run_until(self, time: float) -> None:
        if time > self.now:
            libsumo.simulationStep(time)
            self.now = time

    def finish(self) -> list[float]:
        """The measures of the episode. SUMO writes its unfinished trips as it closes."""
        keys = "stats.teleports.total", "stats.safety.collisions"
        incidents = [float(libsumo.simulation.getParameter("", key)) for key in keys]
        libsumo.close()
        trips = scenario.Trips.read(self.trips)
        delays = trips.delays or [0.0]
        by_approach = np.bincount(self.approach_of, self.totals)
        self.close()
        return [
            float(np.mean(delays)),
            float(np.percentile(delays, 95)),
            trips.kept_out,
            *incidents,
            *by_approach,
        ]

    def close(self) -> None:
        if libsumo.isLoaded():
            libsumo.close()
        if self.scratch:
            shutil.rmtree(self.scratch)
        self.scratch = None


serve = Server(describe, Replica).serve
