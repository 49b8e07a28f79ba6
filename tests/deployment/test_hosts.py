"""Nodes on hosts of their own, which are network namespaces, and a disk that fills up."""

import os
import shutil
import subprocess
import time

import pytest
from conftest import MACM, TOPOLOGY, let_run, require, results, sh, status, wait_for

HOSTS = {"head": "10.0.0.1", "a": "10.0.0.2", "b": "10.0.0.3", "c": "10.0.0.4"}


class Hosts:
    """Namespaces on a bridge that leads nowhere else."""

    def __init__(self, folder):
        self.folder, self.processes = folder, []
        for host in ["switch", *HOSTS]:
            sh("ip", "netns", "add", self.name(host))
        self.on("switch", "ip link add name bridge0 up type bridge")
        for host, address in HOSTS.items():
            self.on("switch", f"ip link add to-{host} type veth peer eth0 netns {self.name(host)}")
            self.on("switch", f"ip link set to-{host} master bridge0 up")
            self.on(host, f"ip address add {address}/24 dev eth0")
            self.on(host, "ip link set eth0 up")

    def name(self, host):
        return f"macm-{os.getpid()}-{host}"

    def on(self, host, line, **options):
        sh("ip", "netns", "exec", self.name(host), *line.split(), **options)

    def start(self, host, line):
        command = ["ip", "netns", "exec", self.name(host), MACM, *line.split()]
        with open(self.folder / f"{host}.log", "w") as log:
            command += ["--secret-file", "secret"]
            self.processes.append(subprocess.Popen(command, cwd=self.folder, stderr=log))

    def cut(self, host, others):
        addresses = ", ".join(HOSTS[other] for other in others)
        rules = f"""table ip cut {{
            chain in {{ type filter hook input priority 0; ip saddr {{ {addresses} }} drop; }}
            chain out {{ type filter hook output priority 0; ip daddr {{ {addresses} }} drop; }}
        }}"""
        self.on(host, "nft -f -", input=rules)

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        for host in ["switch", *HOSTS]:
            sh("ip", "netns", "delete", self.name(host))


@pytest.fixture
def hosts(tmp_path):
    require(os.geteuid() == 0 and shutil.which("nft"), "root, iproute2 and nftables")
    hosts = Hosts(tmp_path)
    yield hosts
    hosts.close()


def test_partitions_do_not_change_the_result(hosts, tmp_path, undisturbed):
    run, log = tmp_path / "run", (tmp_path / "head.log").read_text
    (tmp_path / "grid.toml").write_text(TOPOLOGY)
    sh(MACM, "secret", tmp_path / "secret")
    hosts.start("head", f"coordinator grid.toml --out run --listen {HOSTS['head']} --workers 3")
    for host in "abc":
        hosts.start(host, f"worker --join {HOSTS['head']} --name {host} --threads 1")
    let_run(run, workers=3)

    hosts.cut("c", ["head", "a", "b"])
    started = time.monotonic()
    wait_for("the eviction", lambda: "c was lost: it was silent" in log())
    print(f"a cut-off node was out after {time.monotonic() - started:.2f} s")
    let_run(run, workers=2)
    hosts.on("c", "nft flush ruleset")
    let_run(run, workers=3)

    # Both still reach the coordinator, which then carries their mail.
    relayed = status(run)["bytes"]["relayed"]
    hosts.cut("a", ["b"])
    assert [process.wait(timeout=240) for process in hosts.processes] == [0] * 4, log()
    assert status(run)["faults"] == {"link": 1, "node": 1}, log()
    assert status(run)["bytes"]["relayed"] > 2 * relayed
    assert results(run) == undisturbed


@pytest.fixture
def disk(tmp_path):
    require(os.geteuid() == 0, "root, to mount a small disk")
    (path := tmp_path / "disk").mkdir()
    sh("mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", path)
    yield path
    sh("umount", "--lazy", path)


def test_a_full_disk_loses_no_checkpoint(disk, tmp_path, undisturbed):
    run = disk / "run"
    (tmp_path / "grid.toml").write_text(TOPOLOGY)

    def checkpoints():
        return {path.name: path.read_bytes() for path in (run / "checkpoints").iterdir()}

    command = [MACM, "run", tmp_path / "grid.toml", "--out", run, "--set=run.snapshot_seconds=0.2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        wait_for("two checkpoints", lambda: len(list(run.glob("checkpoints/*.ckpt"))) == 2)
        process.terminate()
    before = checkpoints()
    size = min(map(len, before.values()))

    # With room for the tables and half a checkpoint, and then with none at all.
    for room, culprit in (size // 2, ".ckpt"), (0, "topology.toml"):
        with open(disk / f"filler-{room}", "wb") as filler:
            os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(disk).free - room)
        failed = subprocess.run([MACM, "resume", run], capture_output=True, check=False, text=True)
        assert failed.returncode == 1 and f"{culprit}: No space left" in failed.stderr
        assert checkpoints() == before

    for filler in disk.glob("filler-*"):
        filler.unlink()
    sh(MACM, "resume", run, "--set=run.snapshot_seconds=30")
    assert results(run) == undisturbed
