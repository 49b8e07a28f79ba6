"""SUMO's files: the configuration, the additional files, and the trips that it writes."""

import gzip
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote
from xml.etree import ElementTree

from .serving import Refusal

# The options that name the files which the topology can replace, with their synonyms.
INPUTS = {
    "network": ("net-file", "net", "n"),
    "routes": ("route-files", "routes", "r"),
    "additional": ("additional-files", "additional", "a"),
}
# Many copies run at once, so none may write the files that the configuration names.
OWN_OPTIONS = re.compile(
    r".*(output|dump|log|\.file$).*|save-.*|gui-.*|remote-port|num-clients|seed|srand|random|verbose|v"
    r"|no-warnings|W|begin|b|end|e|scale|step-length|summary|tripinfo|vehroutes?|netstate|statistics?"
)
WRITERS = re.compile(r".*(Loop|Detector|Data|Probe)|timedEvent|calibrator")
HOUR = 3600.0


def elements(path: str | Path, key: str) -> Iterator[ElementTree.Element]:
    """The root, and then each element as it begins."""
    try:
        with gzip.open(path) if str(path).endswith(".gz") else open(path, "rb") as file:
            yield from (element for _, element in ElementTree.iterparse(file, ["start"]))
    except (OSError, ElementTree.ParseError) as cause:
        raise Refusal(key, f"cannot read {path}: {cause}") from None


def seconds(text: str) -> float:
    """From seconds, or [days:]hours:minutes:seconds."""
    parts = reversed(text.split(":"))
    return sum(float(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400)))


def configuration(path: str) -> dict[str, str]:
    found = ((own.tag, own.get("value", own.get("v"))) for own in elements(path, "path"))
    return {name: value for name, value in found if value is not None}


def first_departure(routes: list[str]) -> float:
    """Each file is in order of departure."""
    firsts = []
    for path in routes:
        for element in elements(path, "routes"):
            text = (
                element.get("begin", "0")
                if "flow" in element.tag.lower()
                else element.get("depart")
            )
            if text and re.fullmatch(r"[\d.:]+", text):
                firsts.append(seconds(text) // 1)
                break
    return min(firsts, default=0.0)


def listed(options: dict[str, str], key: str, folder: Path) -> list[str]:
    """The files that the configuration gives for one of INPUTS."""
    text = next((options[name] for name in INPUTS[key] if name in options), "")
    names = (unquote(own.strip()).replace("\\", "/") for own in re.split("[,;]", text))
    return [str(folder / name) for name in names if name]


def portable(settings: Any) -> dict[str, Any]:
    """The configuration for a folder that holds copies of its files, and those by their names there."""
    options, folder = configuration(settings["path"]), Path(settings["path"]).parent
    files: dict[str, str] = {}
    for key, synonyms in INPUTS.items():
        names = []
        for path in listed(options, key, folder) if settings[key] is None else ():
            name = Path(path).name
            names.append(f"{len(files)}-{name}" if name in files else name)
            files[names[-1]] = path
        options = {name: value for name, value in options.items() if name not in synonyms}
        options[synonyms[0]] = ",".join(map(quote, names))
    root = ElementTree.Element("configuration")
    root.extend(ElementTree.Element(name, value=value) for name, value in options.items() if value)
    ElementTree.indent(root)
    return {"configuration": ElementTree.tostring(root, "unicode"), "files": files}


def fill_in(settings: Any) -> dict[str, Any]:
    """The settings that were left out, from the configuration."""
    options, folder = configuration(settings["path"]), Path(settings["path"]).parent
    found: dict[str, Any] = {key: listed(options, key, folder) for key in INPUTS}
    if not found["network"] and not settings["network"]:
        raise Refusal("path", f"{settings['path']} names no net-file, so it is not a .sumocfg")
    found["network"] = next(iter(found["network"]), None)
    found = {key: value for key, value in found.items() if settings[key] is None}
    try:
        begin, end = (options.get(name, options.get(name[0])) for name in ("begin", "end"))
        if settings["begin"] is None:
            found["begin"] = (
                seconds(begin) if begin else first_departure((settings | found)["routes"])
            )
        if settings["end"] is None:
            has_end = end is not None and seconds(end) > 0
            found["end"] = seconds(end or "") if has_end else (settings | found)["begin"] + HOUR
    except ValueError as cause:
        raise Refusal("path", f"{settings['path']}: its begin or end is no time: {cause}") from None
    return found


def silenced(path: str, copy: Path, taken: Container[str]) -> str:
    """A copy of an additional file whose detectors write nothing, and whose timetables of programmes
    leave out the signals that are `taken`."""
    root, *others = elements(path, "additional")
    for element in others:
        for key in {"file", "dest", "output"} & set(element.attrib):
            if WRITERS.fullmatch(element.tag):
                element.set(key, "NUL")
        if element.tag == "wautJunction" and element.get("junctionID", "") in taken:
            root.remove(element)
        if element.tag == "include":
            raise Refusal("additional", f"{path} includes another file; list that one here instead")
    ElementTree.ElementTree(root).write(copy)
    return str(copy)


def write_additional(path: Path, items: list[ElementTree.Element]) -> str:
    root = ElementTree.Element("additional")
    root.extend(items)
    ElementTree.ElementTree(root).write(path)
    return str(path)


def command(settings: Any, scratch: Path, more: list[str], taken: Container[str]) -> list[str]:
    """SUMO's arguments, with `more` additional files, and the signals that are `taken` over."""
    given, folder = configuration(settings["path"]), Path(settings["path"]).parent
    replaced = {name for names in INPUTS.values() for name in names}
    options = {
        name: str(folder / value) if name.endswith(("-file", "-files", "load-state")) else value
        for name, value in given.items()
        if name not in replaced and not OWN_OPTIONS.fullmatch(name)
    }
    copies = enumerate(settings["additional"])
    additional = [silenced(path, scratch / f"{number}.add.xml", taken) for number, path in copies]
    options |= {
        "net-file": settings["network"],
        "route-files": ",".join(settings["routes"]),
        "additional-files": ",".join(additional + more),
        "begin": str(settings["begin"]),
        "step-length": given.get("step-length", "1"),
        "scale": str(float(given.get("scale", 1)) * settings["demand"]),
        "no-warnings": "true",
        "no-step-log": "true",
        "xml-validation": "never",
        "xml-validation.net": "never",
        "xml-validation.routes": "never",
    }
    return ["sumo", *(f"--{name}={value}" for name, value in options.items() if value)]


@dataclass
class Trips:
    """Of every vehicle that was due by the end, whether or not it has arrived, or even got in."""

    delays: list[float]
    kept_out: int

    @staticmethod
    def options(path: Path) -> list[str]:
        kinds = ("write-unfinished", "write-undeparted")
        return [f"--tripinfo-output={path}", *(f"--tripinfo-output.{own}=true" for own in kinds)]

    @staticmethod
    def read(path: Path) -> "Trips":
        trips = [own.attrib for own in ElementTree.parse(path).iterfind("tripinfo")]
        return Trips(
            [seconds(trip["timeLoss"]) + seconds(trip["departDelay"]) for trip in trips],
            sum(trip["depart"].startswith("-1") for trip in trips),
        )
