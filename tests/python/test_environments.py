"""Teams reach the known optimum of small environments, and act alike once they are loaded."""

import json
import subprocess
import sys
from pathlib import Path

import games
import macm
import numpy as np
import pytest

GREEDY = "eval.actions=greedy"
EXAMPLE = Path(__file__).parents[2] / "examples/python"


def play(run, env, episodes=100, **options):
    team, total = macm.load_team(run, **options), 0.0
    for seed in range(episodes):
        observations, infos = env.reset(seed)
        team.reset()
        while env.agents:
            actions = team.act({own: observations[own] for own in env.agents}, infos)
            observations, rewards, _, _, infos = env.step(actions)
            total += sum(rewards.values())
    return total / episodes


@pytest.mark.parametrize(("name", "best"), [("Mixed", 16), ("Masked", 8), ("Shifts", 8)])
def test_every_space_masks_and_leaving_agents(sandbox, name, best):
    summary = sandbox.train(f"games:{name}", GREEDY)
    assert summary["final_return"] == pytest.approx(best, abs=0.15)
    assert play(sandbox.path / "out", getattr(games, name)()) == pytest.approx(best, abs=0.15)


@pytest.mark.parametrize("settings", ["", "learner.memory=5 learner.parameters=shared"])
def test_a_half_trained_team_samples_alike_in_both(sandbox, settings):
    sandbox.train("games:Mixed", settings, steps=1000)
    low, high = sandbox.json("eval out --episodes 1500")["interval"]
    assert high < 15 and low > 8
    loaded = play(sandbox.path / "out", games.Mixed(), 1500, seed=1)
    assert loaded == pytest.approx((low + high) / 2, abs=high - low)


def test_a_loaded_team_asks_for_masks_and_known_names(sandbox):
    sandbox.train("games:Masked", steps=256)
    team = macm.load_team(sandbox.path / "out")
    with pytest.raises(ValueError, match="pass the `infos`"):
        team.act({"b": 0})
    with pytest.raises(KeyError, match="no agent is called 'c'"):
        team.act({"c": 0})
    with pytest.raises(FileNotFoundError, match="is not a finished run"):
        macm.load_team(sandbox.path)


def test_a_built_in_world_is_loaded_with_its_variables_by_name(sandbox):
    (sandbox.path / "cities.toml").write_text(
        "[env]\nname = 'pollution'\nagents = 4\nvariant = 'none'"
    )
    sandbox.json("run cities.toml --out out run.steps=20000 eval.points=1")
    team = macm.load_team(sandbox.path / "out")
    # Dirty production gains 0.5·demand − 0.75 here.
    for demand, best in (0, 0), (3, 1):
        seen = {own: {f"{own}.demand": demand, f"{own}.pollution": 0.0} for own in team.agents}
        assert team.act(seen) == dict.fromkeys(team.agents, best)


def test_only_a_truncated_episode_is_worth_going_on_with(sandbox):
    for is_cut, expected in ("true", 0.5), ("false", 1):
        summary = sandbox.train("games:Exit", f"{GREEDY} env.args.is_cut={is_cut}", out=is_cut)
        assert summary["final_return"] == expected


def test_a_cue_is_remembered_within_its_episode_alone(sandbox):
    assert sandbox.train("games:Cue", GREEDY, out="plain")["final_return"] < 0.7
    summary = sandbox.train("games:Cue", f"{GREEDY} learner.memory=8 --threads 1")
    assert summary["final_return"] == 1 and play(sandbox.path / "out", games.Cue()) == 1
    spread = sandbox.train("games:Cue", f"{GREEDY} learner.memory=8 --nodes 2", out="nodes")
    assert spread["fingerprint"] == summary["fingerprint"]
    # In episodes of one step, a memory that is cleared is always zero, so its weights never change.
    weights = []
    for steps in 256, 2560:
        sandbox.train("games:Cue", "learner.memory=8 env.args.length=1", steps=steps, out=steps)
        tensors = macm.team.load_file(sandbox.path / f"{steps}/policies/part-0.safetensors")
        weights.append([tensors[f"a/memory.weight_{own}"] for own in ("hh", "ih")])
    assert [np.array_equal(*pair) for pair in zip(*weights)] == [True, False]


def test_a_copied_reward_counts_once_and_infos_become_columns(sandbox):
    summary = sandbox.train("games:Together", GREEDY)
    assert summary["final_return"] == 4
    assert (summary["test"]["info_age"], summary["test"]["info_=cell"]) == (2.5, 2.5)
    columns = [name for name in sandbox.rows("out/progress.csv")[0] if name.startswith("info")]
    assert columns == ["info_age", "info_=cell"]
    tensors = macm.team.load_file(sandbox.path / "out/policies/part-0.safetensors")
    # The critic also sees the state, and whether its agent is present.
    assert [tensors[f"a/{own}.0.weight"].shape[1] for own in ("policy", "critic")] == [2, 6]
    apart = sandbox.train("games:Together", f"{GREEDY} env.copied_reward=false", out="apart")
    assert apart["final_return"] == 8
    line = "run own.toml --out unequal env.copied_reward=true env.args.differs_at=2"
    sandbox.refuses(line, "env.copied_reward: the agents' rewards in one step were", code=1)


def test_a_gymnasium_environment_is_one_agent_and_ends_at_the_horizon(sandbox):
    summary = sandbox.train("games:Lone", f"{GREEDY} env.horizon=10")
    assert (summary["agents"], summary["final_return"]) == (1, 10)
    assert macm.load_team(sandbox.path / "out").act({"agent": 1}) == {"agent": 1}


@pytest.mark.parametrize(
    ("make", "line", "message"),
    [
        ("games:Chess", "", "line 3: env.make: chess_v9 is turn-based"),
        ("games:Wordy", "", "a has a Text space"),
        (
            "gmes:Game",
            "",
            "there is no module `gmes`, neither beside the topology nor installed; did you mean `games`?",
        ),
        ("games:Gme", "", "`games` has no `Gme`"),
        ("games", "", "must be `module:function`"),
        ("os:getcwd", "", "it returns a str"),
        ("troubles:Troubled", "", "missing 1 required positional argument: 'home'"),
        ("games:Game", "python = 'no/python'", "line 4: env.python: cannot start"),
        ("games:Game", "state = true", "line 4: env.state: this environment has no `state()`"),
        ("games:Game", "variables = { bit = 1 }", "a observes only columns 0 to 0"),
        ("games:Game", "variables = { 'c.bit' = 0 }", "no agent is called `c`"),
        ("games:Game", "shared = ['bit']", "no variable is called `bit`; there are observation"),
        ("games:Game", "files = ['../secret']", "must be a path within the folder"),
        ("games:Game", "timeuot = 1", "did you mean `timeout`?"),
    ],
)
def test_bad_settings_are_named(sandbox, make, line, message):
    sandbox.topology(make, line)
    sandbox.refuses("run own.toml", message)
    assert not (sandbox.path / "runs").exists()


@pytest.mark.parametrize("name", ["mpe-spread", "mpe-speaker", "foraging"])
def test_a_bundled_topology_runs_and_repeats(sandbox, name):
    line = f"run {EXAMPLE}/../../topologies/{name}.toml run.steps=2000 eval.episodes=4 --out out"
    summary = sandbox.json(line)
    assert sandbox.json("eval out") == summary["test"]
    assert (
        sandbox.json("run out/topology.toml --threads 1")["fingerprint"] == summary["fingerprint"]
    )


def test_the_example_of_the_guide(sandbox):
    summary = sandbox.json(f"run {EXAMPLE}/commons.toml --out out")

    def edges(name):
        return {
            (own["from"], own["to"])
            for own in json.loads((sandbox.path / name).read_text())["edges"]
        }

    ring = [(f"village_{own}", f"village_{(own + 1) % 4}") for own in range(4)]
    assert edges("out/influence.json") == set(ring)
    assert edges("out/model.json") >= {
        (f"{cause}.action", f"{effect}.fish") for cause, effect in ring
    }
    # Fishing just when the price is above 0.5 earns 15.9, and always fishing 2.
    assert summary["final_return"] > 14.5
    printed = subprocess.check_output(
        [sys.executable, EXAMPLE / "play.py", sandbox.path / "out"], text=True
    )
    assert float(printed.split()[-1]) == pytest.approx(summary["final_return"], abs=0.7)
    answer = sandbox.json(
        "effect out --do=village_0.action=0.9 --versus=village_0.action=0.1 --outcome village_1.fish --samples 1000"
    )
    assert answer["estimate"] == pytest.approx(-0.4, abs=1e-3)
