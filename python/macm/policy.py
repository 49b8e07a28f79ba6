"""One set of PPO's parameters, run with numpy as `agents/src/ppo` runs it."""

from collections.abc import Mapping
from itertools import count, takewhile

import numpy as np
from numpy.typing import NDArray

from .spaces import Action

Vector = NDArray[np.float32]
FEATURE_LIMIT = 10


def sigmoid(sums: Vector) -> Vector:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * sums), np.float32)


class Policy:
    def __init__(self, tensors: Mapping[str, Vector]) -> None:
        self.tensors = tensors
        names = takewhile(
            lambda own: f"{own}.weight" in tensors, (f"policy.{at}" for at in count())
        )
        self.layers = [(tensors[f"{own}.weight"], tensors[f"{own}.bias"]) for own in names]
        recurrent = tensors.get("memory.weight_hh")
        self.blank = np.zeros(0 if recurrent is None else recurrent.shape[1], np.float32)

    def remember(self, features: Vector, memory: Vector) -> Vector:
        given, recalled = (
            (
                self.tensors[f"memory.weight_{name}"] @ source + self.tensors[f"memory.bias_{name}"]
            ).reshape(3, -1)
            for name, source in (("ih", features), ("hh", memory))
        )
        reset, keep = sigmoid(given[:2] + recalled[:2])
        fresh = np.tanh(given[2] + reset * recalled[2])
        return np.asarray(fresh + keep * (memory - fresh), np.float32)

    def outputs(self, features: Vector, memory: Vector) -> tuple[Vector, Vector]:
        """With the next memory."""
        if "features.mean" in self.tensors:
            mean, deviation = (
                self.tensors[f"features.{own}"][: len(features)] for own in ("mean", "deviation")
            )
            features = np.clip((features - mean) / deviation, -FEATURE_LIMIT, FEATURE_LIMIT)
        if len(memory):
            memory = self.remember(features, memory)
            features = np.concatenate([features, memory])
        for weight, bias in self.layers[:-1]:
            features = np.tanh(weight @ features + bias)
        weight, bias = self.layers[-1]
        return weight @ features + bias, memory


def span(low: float | None, high: float | None) -> tuple[float, float]:
    """The centre and the half width, in which a policy measures a coordinate."""
    if low is None:
        return (0.0 if high is None else high - 1), 1.0
    if high is None:
        return low + 1, 1.0
    return (low + high) / 2, (high - low) / 2 or 1.0


def draw(
    action: Action, outputs: Vector, mask: Vector | None, chance: np.random.Generator | None
) -> list[float]:
    """The likeliest action if there is no `chance`."""
    if action["bounds"]:
        means, spreads = outputs.reshape(2, -1)
        if chance:
            deviations = np.exp(2.5 * np.tanh(0.4 * spreads + 0.62) - 2)
            means = (means + deviations * chance.standard_normal(len(means))).astype(np.float32)
        centres, halves = np.array([span(*ends) for ends in action["bounds"]]).T
        lows, highs = np.array(action["bounds"], float).T
        return list(np.fmin(np.fmax(centres + halves * means, lows), highs))
    scores = outputs + chance.gumbel(size=len(outputs)) if chance else outputs
    if mask is not None:
        scores = np.where(mask != 0, scores, -np.inf)
    parts = np.split(scores, np.cumsum(action["levels"][:-1], dtype=int))
    return [float(part.argmax()) for part in parts]
