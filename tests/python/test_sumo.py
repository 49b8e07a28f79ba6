"""A generated town with crossings, a bus line, actuated and joined signals, and no end time."""

import importlib.util
import itertools
import os
import random
import re
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from macm.hosts import sumo
from macm.hosts.signals import Phase, Programme, Signal

TOOLS = Path(importlib.util.find_spec("sumo").origin).with_name("bin")
YELLOW, ALL_RED, WALK_CLEARANCE, MIN_GREEN, BEGIN = 4, 2, 6, 5, 25_200
SHORT = f"env.end={BEGIN + 600} run.steps=400 eval.episodes=2"


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    folder = tmp_path_factory.mktemp("town")
    places = {"a": 200, "b": 450, "c": 480, "d": 750}
    nodes = ['<node id="w" x="0" y="0"/><node id="e" x="950" y="0"/>']
    roads = list(itertools.pairwise(["w", *places, "e"]))
    for name, x in places.items():
        kind = "actuated" if name == "a" else "static"
        nodes.append(f'<node id="{name}" x="{x}" y="0" type="traffic_light" tlType="{kind}"/>')
        for side, y in {"b": [("n", 200)], "c": [("s", -200)]}.get(name, [("n", 200), ("s", -200)]):
            nodes.append(f'<node id="{name}{side}" x="{x}" y="{y}"/>')
            roads.append((name, name + side))
    edges = [
        f'<edge id="{a}-{b}" from="{a}" to="{b}" numLanes="2" speed="13"/>'
        for own in roads
        for a, b in (own, own[::-1])
    ]
    (folder / "nodes.xml").write_text(f"<nodes>{''.join(nodes)}</nodes>")
    (folder / "edges.xml").write_text(f"<edges>{''.join(edges)}</edges>")
    (folder / "nets").mkdir()
    options = (
        "-n nodes.xml -e edges.xml -o nets/town.net.xml.gz --sidewalks.guess --crossings.guess --tls.join "
        f"--tls.join-dist 40 --tls.yellow.time {YELLOW} --tls.allred.time {ALL_RED} --no-turnarounds "
        f"--tls.crossing-clearance.time {WALK_CLEARANCE} --xml-validation never"
    )
    subprocess.run(
        [TOOLS / "netconvert", *options.split()], cwd=folder, check=True, capture_output=True
    )
    (folder / "run").mkdir()
    span = f'begin="{BEGIN}" end="{BEGIN + 7200}"'
    trips = [("w-a", "d-e"), ("e-d", "a-w"), ("an-a", "a-as"), ("bn-b", "c-cs"), ("ds-d", "a-an")]
    flows = "".join(
        f'<flow id="{a}" {span} probability="0.06" from="{a}" to="{b}"/>' for a, b in trips
    )
    for name, cars in ("town", flows), ("quiet", ""):
        (folder / f"run/{name}.rou.xml").write_text(
            f'<routes><vType id="bus" vClass="bus"/>{cars}'
            f'<flow id="bus" type="bus" {span} period="120" from="w-a" to="d-e"><stop busStop="stop" duration="20"/></flow>'
            f'<personFlow id="walker" {span} period="30"><walk from="an-a" to="d-ds"/></personFlow></routes>'
        )
    (folder / "run/town.add.xml").write_text(
        '<additional><busStop id="stop" lane="a-b_1" startPos="50" endPos="80"/>'
        f'<WAUT id="day" startProg="0"><wautSwitch time="{BEGIN + 101}" to="0"/></WAUT>'
        '<wautJunction wautID="day" junctionID="d"/>'
        '<inductionLoop id="loop" lane="a-b_1" pos="9" period="60" file="counts.xml"/></additional>'
    )
    (folder / "run/town.sumocfg").write_text(
        '<configuration><input><net-file value="../nets/town.net.xml.gz"/><route-files value="town.rou.xml"/>'
        '<additional-files value="town.add.xml"/></input><output><tripinfo-output value="trips.xml"/></output>'
        '<gui_only><delay value="50"/><start value="true"/></gui_only></configuration>'
    )
    return folder


@pytest.fixture
def city(sandbox, town):
    shutil.copytree(town, sandbox.path / "town")
    (sandbox.path / "city.toml").write_text(
        "[env]\nname = 'sumo'\npath = 'town/run/town.sumocfg'\n"
    )
    return sandbox


def green(letter):
    return letter in "Gg"


def check_states(states, phases, crossings, max_red):
    """`states` has one for each second."""
    links = range(len(states[0]))
    for state in set(states):
        assert any(
            all(
                own == "g" and green(theirs) or own == theirs or not green(own)
                for own, theirs in zip(state, phase)
            )
            for phase in phases
        ), state
    for link in links:
        letters = "".join(state[link] for state in states).replace("g", "G")
        if any(green(phase[link]) for phase in phases):
            assert max(map(len, letters.split("G"))) <= max_red
        assert not re.search(f"[^G]G{{1,{MIN_GREEN - 1}}}[^G]", letters)
        assert link in crossings or not re.search(f"Gy{{0,{YELLOW - 1}}}r", letters)
        foes = [
            other
            for other in links
            if not any(green(own[link]) and green(own[other]) for own in phases)
        ]
        clearance = YELLOW + ALL_RED + WALK_CLEARANCE * (link in crossings)
        for end in re.finditer("G[^G]", letters):
            following = states[end.start() : end.start() + 1 + clearance]
            assert not any(green(state[foe]) for state in following for foe in foes)


def check_log(path, town, max_red):
    """Returns how often a state changed."""
    net, *_ = sumo.scenario.elements(town / "nets/town.net.xml.gz", "")
    states, changes = defaultdict(list), 0
    for entry in ElementTree.parse(path).iterfind("tlsState"):
        states[entry.get("id")].append(entry.get("state"))
    assert len(states) == 3 and any(name.startswith("joined") for name in states)
    for logic in net.iterfind("tlLogic"):
        own = [link for link in net.iterfind("connection") if link.get("tl") == logic.get("id")]
        crossings = {int(link.get("linkIndex")) for link in own if link.get("from").startswith(":")}
        shown = states[logic.get("id")]
        assert crossings and len(shown) >= 599
        check_states(
            shown, [phase.get("state") for phase in logic.iterfind("phase")], crossings, max_red
        )
        changes += len(list(itertools.groupby(shown)))
    return changes


def test_a_run_keeps_the_rules_and_its_own_files(city, town):
    summary = city.json(
        f"run city.toml --out out {SHORT} env.log=log env.max_red=150 env.other_routes=town/run/quiet.rou.xml"
    )
    assert summary["agents"] == 3 and not list(city.path.glob("**/counts.xml")) + list(
        city.path.glob("town/**/trips.xml")
    )
    # The random baseline and the rules of thumb are among these.
    logs = [
        own
        for own in city.path.glob("log/agents-*/signals.xml")
        if "</tlsStates>" in own.read_text() and f'time="{BEGIN + 599}' in own.read_text()
    ]
    assert len(logs) > 10 and all(check_log(own, town, 150) > 20 for own in logs)

    baselines = {own["name"]: own for own in summary["test"]["baselines"]}
    assert set(baselines) == {"programme", "actuated", "max-pressure", "greedy", "random"}
    assert baselines["actuated"]["measures"]["delay"] != baselines["programme"]["measures"]["delay"]
    # SUMO alone, with the same seeds, gives the programme's delay.
    delays = []
    for folder in city.path.glob("log/programme-*"):
        options = f"-c town/run/town.sumocfg -b {BEGIN} -e {BEGIN + 600} --seed {folder.name.split('-')[1]} --xml-validation never"
        options += " --tripinfo-output alone.xml --tripinfo-output.write-unfinished --tripinfo-output.write-undeparted"
        subprocess.run(
            [TOOLS / "sumo", *options.split()], cwd=city.path, check=True, capture_output=True
        )
        trips = ElementTree.parse(city.path / "alone.xml").iterfind("tripinfo")
        delays.append(
            np.mean([float(own.get("timeLoss")) + float(own.get("departDelay")) for own in trips])
        )
    assert baselines["programme"]["measures"]["delay"] == pytest.approx(np.mean(delays), rel=1e-5)
    assert 'stroke="#c3cad1"' in (city.path / "out/plots/influence.svg").read_text()

    other = (city.path / "town/run/town.sumocfg").read_text().replace("town.rou", "quiet.rou")
    (city.path / "town/run/quiet.sumocfg").write_text(other)
    quiet = city.json(
        "eval out eval.baselines=false env.path=town/run/quiet.sumocfg env.other_demands=[]"
    )
    assert quiet["mean_return"] == quiet["scenarios"][0]["test"]["mean_return"]

    shutil.rmtree(city.path / "town")
    test = city.json("eval out eval.baselines=false")
    assert test["delay"] == summary["test"]["delay"]
    returns = {own["name"]: own["test"]["mean_return"] for own in test["scenarios"]}
    assert returns["quiet.rou.xml"] > returns["80% demand"] > returns["120% demand"]


def test_a_town_without_an_end_runs_for_an_hour_and_resumes_exactly(city):
    line = "run city.toml run.replicas=2 run.rollout=20 eval.episodes=2 eval.baselines=false learner.anneal_learning_rate=false env.signals=['a','d'] env.demand=0.2"
    city.json(f"{line} run.steps=40 --out short")
    settings = defaultdict(lambda: None, path=str(city.path / "short/inputs/env/town.sumocfg"))
    found = sumo.scenario.fill_in(settings)
    assert (found["begin"], found["end"]) == (BEGIN, BEGIN + 3600)
    shutil.copytree(city.path / "short", city.path / "copy")
    prints = [
        city.json(f"resume {own} run.steps=120")["fingerprint"]
        for own in ("short", "copy --nodes 2")
    ]
    assert prints[0] == prints[1] and "restarting" not in city.log


@pytest.mark.parametrize("stage", [0, 1, 99])
def test_a_stuck_policy_breaks_no_rule(town, tmp_path, stage):
    settings = defaultdict(
        lambda: None, path=str(town / "run/town.sumocfg"), end=BEGIN + 600, demand=1, signals=["*"]
    )
    settings |= {
        "interval": 4,
        "min_green": MIN_GREEN,
        "max_red": 150,
        "log": str(tmp_path),
        "control": "agents",
    }
    world = sumo.describe(settings, 60)
    replica = sumo.Replica(settings | world.found, None)
    row = np.zeros(world.width + len(world.agents) + 2 * len(world.measures) + 1, np.float32)
    replica.reset(1, row)
    while not row[-1]:
        replica.step([stage] * 3, row)
    assert check_log(next(tmp_path.glob("*/signals.xml")), town, 150) > 20


@pytest.mark.parametrize("seed", range(60))
def test_random_programmes_keep_the_rules_at_the_least_maximum_red(seed):
    chance, crossings = random.Random(seed), frozenset({8, 9})
    served = [{own, *chance.sample(range(5, 10), 2)} for own in range(chance.randint(2, 5))]
    phases = []
    for links in served:
        times = {
            "GG": 20,
            "Gr": WALK_CLEARANCE * bool(links & crossings),
            "yr": YELLOW,
            "rr": ALL_RED,
        }
        for letters, seconds in times.items():
            state = "".join(
                letters[link in crossings] if link in links else "r" for link in range(10)
            )
            phases += [Phase(state, seconds)] * (seconds > 0)
    rules = phases, crossings, chance.choice([1, 2, 4, 5, 10]), MIN_GREEN
    programme = Programme(*rules, Programme(*rules, None).round)
    signal, shown, stubbornness = (
        Signal(programme, 0),
        {0: programme.stages[0]},
        chance.choice([0, 0.9, 1]),
    )
    choice = 0
    for now in range(0, 1500, programme.interval):
        choice = choice if chance.random() < stubbornness else chance.randrange(len(served))
        shown |= signal.ask(choice, now)
    states = list(
        itertools.accumulate(
            range(1, 1500), lambda last, time: shown.get(time, last), initial=shown[0]
        )
    )
    check_states(states, [phase.state for phase in phases], crossings, programme.max_red)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("env.path=none.sumocfg", "--set env.path: there is no file"),
        ("env.path=city.toml", "city.toml: syntax error: line 1"),
        ("env.path=town/run/town.rou.xml", "names no net-file"),
        ("env.network=town/run/town.rou.xml", "SUMO cannot load it"),
        (
            "env.signals=['q']",
            "no signal with a choice of green phases is called `q`; there are a, d",
        ),
        ("env.max_red=20", "to give each stage a turn"),
        ("env.interval=2.5", "must be a multiple of the step length, 1 s"),
        ("env.end=5", "must be after the begin, 25200 s"),
    ],
)
def test_bad_settings_are_named(city, setting, message):
    city.refuses(f"run city.toml {setting}", message)


@pytest.mark.skipif("MACM_DATA" not in os.environ, reason="needs the cities in MACM_DATA")
def test_the_programme_of_cologne_has_its_known_delay(sandbox):
    path = Path(os.environ["MACM_DATA"]) / "sumo/cologne1/cologne1.sumocfg"
    (sandbox.path / "city.toml").write_text(f"[env]\nname = 'sumo'\npath = '{path}'\n")
    test = sandbox.json("run city.toml run.steps=400 eval.episodes=2")["test"]
    programme = next(own["measures"] for own in test["baselines"] if own["name"] == "programme")
    assert programme["delay"] == pytest.approx(43.0, abs=2)
