"""Answers macm's requests. `src/hosted/process.rs` is the other end, and describes the frames."""

import json
import os
import platform
import struct
import sys
import traceback
from collections.abc import Callable
from dataclasses import asdict
from importlib import metadata
from typing import Any, BinaryIO, Protocol

import numpy as np
from numpy.typing import NDArray

from .description import Description

Row = NDArray[np.float32]
CONTINUES, TERMINATED, TRUNCATED = range(3)
ANSWER, FAULT = range(2)
HEADER = struct.Struct("<BI")


class Refusal(Exception):
    """A fault that trying again cannot mend, with the setting that it lies in."""

    def __init__(self, key: str, cause: str) -> None:
        self.key, self.cause = key, cause


class Replica(Protocol):
    """One copy of a world. It writes into a row of zeros: its variables, its rewards, an amount and
    a weight for each measure, and the ending."""

    def reset(self, seed: int, row: Row) -> None: ...
    def step(self, actions: list[float], row: Row) -> None: ...
    def close(self) -> None: ...


def versions(modules: set[str]) -> dict[str, str]:
    """Of Python, and of the packages that provide these `modules`."""
    providers = metadata.packages_distributions()
    names = {name for module in modules for name in providers.get(module.partition(".")[0], ())}
    found = {name: metadata.version(name) for name in sorted(names)}
    return {"python": ".".join(platform.python_version_tuple()[:2]), **found}


def explain(error: BaseException) -> str:
    """The traceback, from the first frame that is not the host's own."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith("<_macm") and frames.tb_next:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


class Server:
    def __init__(
        self, describe: Callable[[Any, float], Description], make: Callable[[Any, Any], Replica]
    ) -> None:
        self.describe, self.make = describe, make
        self.replicas: list[Replica] = []
        self.width = 0
        self.is_settled = False

    def settle(self, folder: str | None) -> None:
        if folder and not self.is_settled:
            os.chdir(folder)
            sys.path.insert(0, folder)
        self.is_settled = True

    def close(self) -> None:
        while self.replicas:
            self.replicas.pop().close()

    def answer(self, kind: str, body: bytes) -> bytes:
        if kind in "DO":
            request = json.loads(body)
            self.settle(request["folder"])
            self.close()
            if kind == "D":
                return json.dumps(
                    asdict(self.describe(request["settings"], request["seconds"]))
                ).encode()
            self.width, settings, layout = request["width"], request["settings"], request["layout"]
            self.replicas = [self.make(settings, layout) for _ in range(request["replicas"])]
            return b""
        numbers = np.frombuffer(body, np.uint32)
        slots, rest = numbers[1 : 1 + numbers[0]].tolist(), numbers[1 + numbers[0] :]
        rows = np.zeros((len(slots), self.width), np.float32)
        if kind == "R":
            for slot, seed, row in zip(slots, rest.tolist(), rows):
                self.replicas[slot].reset(seed, row)
        else:
            joint = rest.view(np.float32).reshape(len(slots), -1).tolist()
            for slot, actions, row in zip(slots, joint, rows):
                self.replicas[slot].step(actions, row)
        return rows.tobytes()

    def serve(self, requests: BinaryIO, replies: BinaryIO) -> None:
        try:
            while len(header := requests.read(HEADER.size)) == HEADER.size:
                kind, length = HEADER.unpack(header)
                body = requests.read(length)
                try:
                    status, reply = ANSWER, self.answer(chr(kind), body)
                except Refusal as refusal:
                    status, reply = FAULT, json.dumps([refusal.key, refusal.cause]).encode()
                except BaseException as error:  # noqa: BLE001
                    status, reply = FAULT, explain(error).encode(errors="replace")
                sys.stdout.flush()
                replies.write(HEADER.pack(status, len(reply)) + reply)
                replies.flush()
        except ConnectionError:
            pass
        finally:
            self.close()
            sys.stdout.flush()
            os._exit(0)
