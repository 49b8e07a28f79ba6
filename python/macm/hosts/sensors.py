"""What each signal sees of the traffic that comes to it, and the delay that it answers for."""

from itertools import accumulate

import libsumo
import numpy as np
from numpy.typing import NDArray

from .town import Junction, entrances, next_signals

# Moving vehicles are counted within each of these distances from the stop line, in metres.
ZONES = {"near": 30.0, "coming": 80.0, "far": 200.0}
COUNTS = ("queue", *ZONES)
HALTING_SPEED = 1.0


class Sensors:
    """Movements are numbered through the whole town."""

    def __init__(self, town: list[Junction], interval: float) -> None:
        self.interval, self.ends = interval, entrances(town)
        self.starts = [0, *accumulate(len(own.movements) for own in town)]
        self.movements = [movement for own in town for movement in own.movements]
        self.numbers = {
            (own.name, link): start + place
            for own, start in zip(town, self.starts)
            for place, movement in enumerate(own.movements)
            for link in movement.links
        }
        self.crossings = [(at, own) for at, own in enumerate(self.movements) if own.is_crossing]
        # The movement that vehicles which wait to get in at a road are held up by.
        self.gates: dict[str, int | None] = {}
        # Each vehicle's time loss so far, and the movement that it was last making for.
        self.vehicles: dict[str, tuple[float, int | None]] = {}

    def gate(self, edge: str) -> int | None:
        if edge not in self.gates:
            lanes = [f"{edge}_{lane}" for lane in range(libsumo.edge.getLaneNumber(edge))]
            nearest = next(next_signals(lanes, self.ends), None)
            self.gates[edge] = None if nearest is None else self.starts[nearest[0]] + nearest[1]
        return self.gates[edge]

    def read(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """By movement, each of COUNTS, and the seconds lost since the last reading."""
        queue, near, coming, far, lost = ([0.0] * len(self.movements) for _ in range(5))
        close, middle, reach = ZONES.values()
        vehicle, before, self.vehicles = libsumo.vehicle, self.vehicles, {}
        for name in vehicle.getIDList():
            loss, ahead, movement = vehicle.getTimeLoss(name), vehicle.getNextTLS(name), None
            if ahead and (movement := self.numbers.get(ahead[0][:2])) is not None:
                distance = ahead[0][2]
                if distance > reach:
                    movement = movement if vehicle.getSpeed(name) < HALTING_SPEED else None
                elif vehicle.getSpeed(name) < HALTING_SPEED:
                    queue[movement] += 1
                else:
                    (near if distance < close else coming if distance < middle else far)[
                        movement
                    ] += 1
            earlier, blamed = before.get(name, (0.0, None))
            if blamed is not None or (blamed := movement) is not None:
                lost[blamed] += loss - earlier
            self.vehicles[name] = loss, movement
        for name in libsumo.simulation.getPendingVehicles():
            if (movement := self.gate(vehicle.getRoute(name)[0])) is not None:
                lost[movement] += self.interval
                queue[movement] += 1
        for number, crossing in self.crossings:
            for person in libsumo.edge.getLastStepPersonIDs(crossing.edge):
                is_waiting = libsumo.person.getWaitingTime(person) > 0
                queue[number] += is_waiting
                lost[number] += is_waiting * self.interval
        return np.array([queue, near, coming, far]), np.array(lost)

    def blocked(self) -> NDArray[np.float64]:
        """By movement, the mean queue on the lanes that it leads to."""
        halting = libsumo.lane.getLastStepHaltingNumber
        return np.array([sum(map(halting, own.exits)) / len(own.exits) for own in self.movements])
