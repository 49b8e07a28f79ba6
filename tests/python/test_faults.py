"""Hosts that fail, runs that are stopped or killed, and workers that differ."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time

import pytest
from conftest import Sandbox

KNOWN = "copied_reward = false\ninfo_masks = false\ninfo = []"


def prepare(sandbox, trouble=None, steps=6000):
    sandbox.topology("troubles:Troubled", f"{KNOWN}\nargs.home = '{sandbox.path}'", steps)
    if trouble:
        (sandbox.path / "trouble").write_text(trouble)


def wait_for(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def survivors(sandbox):
    """The hosts, and all in their process groups."""
    started = {own.name[4:] for own in sandbox.path.glob("pid-*")}
    assert started
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,pgid=,stat="], text=True)
    rows = map(str.split, table.splitlines())
    return [pid for pid, group, state in rows if started & {pid, group} and state[0] != "Z"]


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("calm"))
    prepare(sandbox)
    summary = sandbox.json("run own.toml --threads 1 learner.memory=4")
    assert summary["recoveries"] == 0 and "on import" in sandbox.log and "on reset" in sandbox.log
    wait_for(lambda: not survivors(sandbox))
    return summary


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("raising", "ZeroDivisionError: the lake is empty"),
        ("hanging", "did not answer within 2 s"),
        ("dying", "Segmentation fault"),
        ("exiting", "SystemExit"),
    ],
)
def test_a_host_is_restarted_and_nothing_is_lost(sandbox, calm, trouble, message):
    prepare(sandbox, trouble)
    summary = sandbox.json("run own.toml env.timeout=2 learner.memory=4")
    assert (
        message in sandbox.log and f"in {trouble}" in sandbox.log and "troubles.py" in sandbox.log
    )
    assert (summary["recoveries"], summary["fingerprint"]) == (1, calm["fingerprint"])
    wait_for(lambda: not survivors(sandbox))


def test_episodes_that_do_not_repeat_are_cut_short(sandbox):
    prepare(sandbox, "raising")
    summary = sandbox.json("run own.toml env.args.is_seeded=false eval.actions=greedy")
    assert (summary["recoveries"], summary["final_return"]) == (1, 40)


@pytest.mark.parametrize("is_seeded", ["true", "false"])
def test_a_fault_that_repeats_ends_the_run(sandbox, is_seeded):
    prepare(sandbox, "raising")
    line = f"run own.toml env.args.is_lasting=true env.args.is_seeded={is_seeded}"
    sandbox.refuses(line, "error: ", "3 times in a row", "the lake is empty", code=1)


@pytest.mark.parametrize("nodes", ["", "--nodes 2"])
def test_no_process_outlives_a_killed_run(sandbox, nodes):
    prepare(sandbox, "hanging")
    with sandbox.start(f"run own.toml {nodes}") as run:
        wait_for((sandbox.path / "hangs").exists)
        assert len(survivors(sandbox)) >= 3
        run.kill()
    wait_for(lambda: not survivors(sandbox), 3)


def test_ctrl_c_saves_and_the_run_goes_on_from_its_own_copy(sandbox, calm):
    prepare(sandbox, "dawdling")
    with sandbox.start("run own.toml --out out learner.memory=4", start_new_session=True) as run:
        wait_for((sandbox.path / "hangs").exists)
        os.killpg(run.pid, signal.SIGINT)
        assert "macm resume out" in run.stderr.read()
    assert sorted(own.name for own in (sandbox.path / "out/inputs/env").iterdir()) == [
        "games.py",
        "troubles.py",
    ]
    (sandbox.path / "games.py").unlink()
    assert sandbox.json("resume out --nodes 2")["fingerprint"] == calm["fingerprint"]


def test_a_worker_with_other_packages_is_refused(sandbox):
    for version in "1.0", "2.0":
        record = sandbox.path / f"site-{version}/lakes-{version}.dist-info"
        record.mkdir(parents=True)
        (record / "METADATA").write_text(f"Name: lakes\nVersion: {version}\n")
        (record / "top_level.txt").write_text("lakes\n")
        shutil.copy(sandbox.path / "games.py", record.parent / "lakes.py")
    sandbox.topology("lakes:Game", steps=512)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    old, new = (
        {**os.environ, "PYTHONPATH": str(sandbox.path / f"site-{own}")} for own in ("1.0", "2.0")
    )
    with sandbox.start(
        f"coordinator own.toml --out out --listen {address}", env=new
    ) as coordinator:
        try:
            refused = sandbox.call(f"worker --join {address}", env=old)
            assert refused.returncode == 2
            assert "the worker has lakes 1.0, and the coordinator 2.0" in refused.stderr
            assert sandbox.call(f"worker --join {address}", env=new).returncode == 0
            assert "lakes 1.0" in coordinator.communicate(timeout=60)[1]
        finally:
            coordinator.kill()
    assert (
        json.loads((sandbox.path / "out/packages.json").read_text())["packages"]["lakes"] == "2.0"
    )
