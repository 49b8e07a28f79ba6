"""The safety rules of one signal. A policy only asks for a stage; this decides what is shown.

A stage is a phase of the town's own programme in which links are green and none is changing. Between
two stages, a link that loses its green, or its priority, gets the programme's longest yellow, all-red
and pedestrian clearance before any link gains one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

# For a programme that has no yellow at all.
USUAL_YELLOW = 3.0
USUAL_MAX_RED = 120.0


@dataclass
class Phase:
    state: str
    duration: float
    # The shortest that an actuated phase may be, or zero.
    least: float = 0.0


def greens(state: str) -> frozenset[int]:
    return frozenset(link for link, letter in enumerate(state) if letter in "Gg")


def is_stage(before: Phase, phase: Phase, crossings: frozenset[int], min_green: float) -> bool:
    """Not if it is a clearance: it only stops pedestrians, or is brief and starts nothing."""
    if not greens(phase.state) or set(phase.state) & set("yYu"):
        return False
    gains = any(
        new in "Gg" and old not in ("G", new) for old, new in zip(before.state, phase.state)
    )
    lost = greens(before.state) - greens(phase.state)
    return gains or not (phase.duration < min_green or (lost and lost <= crossings))


def longest(phases: Sequence[Phase], letters: str) -> float:
    """The longest time for which a link shows one of `letters` without a break."""
    most = 0.0
    for link in range(len(phases[0].state)):
        run = 0.0
        for phase in [*phases, *phases]:
            run = run + phase.duration if phase.state[link] in letters else 0.0
            most = max(most, run)
    return min(most, sum(phase.duration for phase in phases))


class Programme:
    def __init__(
        self,
        phases: Sequence[Phase],
        crossings: frozenset[int],
        interval: float,
        min_green: float,
        max_red: float | None,
    ) -> None:
        self.crossings, self.interval = crossings, interval
        flags = [
            is_stage(phases[at - 1], own, crossings, min_green) for at, own in enumerate(phases)
        ]
        least: dict[str, float] = {}
        for phase in (own for own, flag in zip(phases, flags) if flag):
            least[phase.state] = max(least.get(phase.state, min_green), phase.least)
        self.stages, self.min_greens = list(least), list(least.values())

        self.yellow, self.red_yellow = longest(phases, "yY") or USUAL_YELLOW, longest(phases, "u")
        self.clearance, self.crossing_clearance = self.yellow, 0.0
        for at, phase in enumerate(phases):
            ahead = [(at + step) % len(phases) for step in range(len(phases))]
            until = next((step for step, own in enumerate(ahead) if flags[own]), 0)
            gap = sum(phases[own].duration for own in ahead[:until])
            ended = greens(phases[at - 1].state) - greens(phase.state)
            self.clearance = max(self.clearance, gap if ended - crossings else 0)
            self.crossing_clearance = max(self.crossing_clearance, gap if ended & crossings else 0)
        self.crossing_clearance = max(self.crossing_clearance, self.clearance)
        self.changes = [[self.change(old, new) for new in self.stages] for old in self.stages]

        # Links that are green in the same stages wait alike.
        served = [greens(stage) for stage in self.stages]
        links = sorted(frozenset().union(*served))
        patterns = (tuple(at for at, own in enumerate(served) if link in own) for link in links)
        self.groups = list(dict.fromkeys(patterns))
        ever_green = frozenset().union(*(greens(phase.state) for phase in phases))
        self.is_controllable = len(self.stages) > 1 and ever_green == frozenset(links)
        slowest = max((steps[-1][0] for row in self.changes for steps in row), default=0)
        # Within this time every stage can have its turn, whatever has just been begun.
        self.round = (len(self.stages) + 1) * self.whole(slowest + max(self.min_greens, default=0))
        self.max_red = max(USUAL_MAX_RED, 1.5 * self.round) if max_red is None else max_red

    def whole(self, seconds: float) -> float:
        """Rounded up to the next decision."""
        return math.ceil(seconds / self.interval - 1e-9) * self.interval

    def change(self, old: str, new: str) -> list[tuple[float, str]]:
        """The states that lead from one stage to another, each with the time at which it begins."""
        needs = {
            link: self.crossing_clearance if link in self.crossings else self.clearance
            for link in greens(old)
            if new[link] not in "Gg" or old[link] + new[link] == "Gg"
        }
        starting = greens(new) - greens(old) - self.crossings
        total = max([*needs.values(), self.red_yellow if starting else 0])

        def letter(link: int, time: float) -> str:
            if link in starting and time >= total - self.red_yellow:
                return "u"
            if link not in needs or time < total - needs[link]:
                return old[link]
            is_yellow = link not in self.crossings and time < total - needs[link] + self.yellow
            return "y" if is_yellow else "r"

        ends = {total - need + extra for need in needs.values() for extra in (0, self.yellow)}
        times = sorted(time for time in {0, total - self.red_yellow, *ends} if 0 <= time < total)
        steps = [(time, "".join(letter(link, time) for link in range(len(old)))) for time in times]
        return [*steps, (total, new)]


class Signal:
    """A programme in use. It is asked for a stage once in every interval."""

    def __init__(self, programme: Programme, now: float) -> None:
        self.programme, self.stage, self.green_since = programme, 0, now
        # In the order in which they lost their green.
        self.red_since = {group: now for group in programme.groups if 0 not in group}

    def can_serve_all(self, choice: int, now: float) -> bool:
        """Whether no red lasts too long if, after `choice`, the longest one is always ended next."""
        own, stage, time = self.programme, self.stage, now
        waiting = list(self.red_since.items())
        if choice == stage:
            time += own.interval
        while waiting:
            if time > now:
                choice = waiting[0][0][0]
            green_at = time + own.changes[stage][choice][-1][0]
            if green_at > waiting[0][1] + own.max_red:
                return False
            waiting = [red for red in waiting if choice not in red[0]]
            stage, time = choice, now + own.whole(green_at + own.min_greens[choice] - now)
        return True

    def allowed(self, now: float) -> list[bool]:
        own = self.programme
        stages = range(len(own.stages))
        if now < self.green_since + own.min_greens[self.stage] - 1e-9:
            return [stage == self.stage for stage in stages]
        oldest, since = next(iter(self.red_since.items()), ((0,), now))
        if now + own.round <= since + own.max_red:
            return [True] * len(stages)
        return [stage == oldest[0] or self.can_serve_all(stage, now) for stage in stages]

    def ask(self, choice: int, now: float) -> list[tuple[float, str]]:
        """The states to show from now on. A forbidden choice gives way to an allowed one."""
        allowed = self.allowed(now)
        if not (0 <= choice < len(allowed) and allowed[choice]):
            choice = self.stage if allowed[self.stage] else allowed.index(True)
        if choice == self.stage:
            return []
        steps = self.programme.changes[self.stage][choice]
        self.stage, self.green_since = choice, now + steps[-1][0]
        for group in self.programme.groups:
            if choice in group:
                self.red_since.pop(group, None)
            else:
                self.red_since.setdefault(group, now)
        return [(now + time, state) for time, state in steps]
