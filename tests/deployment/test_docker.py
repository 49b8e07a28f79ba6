"""The real compose file and the swarm stack, on the images of stand-ins.sh."""

import json
import os
import shutil
import subprocess
import urllib.request

import pytest
import yaml
from conftest import MACM, ROOT, TOPOLOGY, let_run, require, results, sh, status, wait_for
from dashboard import Prometheus

NAME, USER = f"macm-test-{os.getpid()}", 4321
ENVIRONMENT = os.environ | {
    "COMPOSE_PROJECT_NAME": NAME,
    "MACM_STACK": NAME,
    "MACM_IMAGE": "macm:test",
    "MACM_BUILD_IMAGE": "macm-stand-in:rust",
    "MACM_RUNTIME_IMAGE": "macm-stand-in:debian",
    "MACM_PROMETHEUS_IMAGE": "macm-stand-in:prometheus",
    "MACM_GRAFANA_IMAGE": "macm-stand-in:grafana",
    "MACM_PROMETHEUS_PORT": "19090",
    "MACM_GRAFANA_PORT": "13000",
    "MACM_TOPOLOGY": "my grid.toml",
}
LISTENING = "Who listens to whom"
# The name of a service that is away must not be looked up beyond this machine.
LOCAL_DNS = {"dns": ["127.0.0.1"]}


def succeeds(*command):
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


@pytest.fixture
def checkout(tmp_path):
    """A fresh copy of the project that belongs to an ordinary user."""
    has_images = shutil.which("docker") and succeeds("docker", "inspect", "macm-stand-in:grafana")
    require(os.geteuid() == 0 and has_images, "root, Docker and the images of stand-ins.sh")
    for name in sh("git", "ls-files", cwd=ROOT).splitlines():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / "my grid.toml").write_text(TOPOLOGY)
    sh("chown", "-R", f"{USER}:{USER}", tmp_path)
    tmp_path.chmod(0o755)
    return tmp_path


@pytest.fixture
def compose(checkout):
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    local = dict.fromkeys(["worker", "prometheus"], LOCAL_DNS)
    (checkout / "docker-compose.override.yml").write_text(yaml.dump({"services": local}))

    def compose(line, **variables):
        return sh(*program, *line.split(), cwd=checkout, env=ENVIRONMENT | variables)

    yield compose
    print(compose("logs --tail 15"))
    compose("down --volumes --timeout 1")


def containers(label):
    names = sh("docker", "ps", "--all", "--quiet", "--filter", f"label={label}").split()
    return json.loads(sh("docker", "inspect", *names)) if names else []


def service(name):
    own = containers(f"com.docker.compose.project={NAME}")
    return [one for one in own if one["Config"]["Labels"]["com.docker.compose.service"] == name]


def throttle(container, cpus):
    """All nodes keep in step, so one slow worker makes a run last while it is being disturbed."""
    sh("docker", "update", "--cpus", cpus, container["Id"])


def from_host(path):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:19090{path}", timeout=10) as response:
            return response.read()
    except OSError:
        return None


def from_grafana(container):
    """Asks Prometheus from where Grafana is, at the address that it is given."""
    file = "/etc/grafana/provisioning/datasources/prometheus.yml"
    (source,) = yaml.safe_load(sh("docker", "exec", container, "cat", file))["datasources"]
    socket = source["url"].removeprefix("http://").replace(":", "/")
    script = f'exec 3<>/dev/tcp/{socket}; printf "GET %s HTTP/1.0\\r\\n\\r\\n" "$0" >&3; cat <&3'

    def get(path):
        command = ["docker", "exec", container, "bash", "-c", script, path]
        head, _, body = subprocess.run(command, capture_output=True, check=False).stdout.partition(
            b"\r\n\r\n"
        )
        return body if b" 200 " in head else None

    return Prometheus(get)


def check_confinement(all_containers):
    running = [one for one in all_containers if one["State"]["Running"]]
    assert len(running) >= 5
    for container in running:
        processes = sh("docker", "top", container["Id"], "-o", "pid,ruid,euid").splitlines()[1:]
        assert all("0" not in line.split()[1:] for line in processes), container["Name"]
        ports = (container["NetworkSettings"]["Ports"] or {}).values()
        assert all(own["HostIp"] == "127.0.0.1" for bound in ports for own in bound or [])


def wait_for_data(prometheus, run, *excused):
    # Agents in a world that is cut cannot subscribe.
    allowed = {LISTENING, *excused}
    try:
        wait_for("data in every panel", lambda: set(prometheus.empty_panels(run)) <= allowed, 60)
    finally:
        print("panels without data:", prometheus.empty_panels(run))


def test_compose_survives_a_killed_worker_and_a_restart(compose, checkout, undisturbed):
    run, prometheus = checkout / "runs/my grid-1", Prometheus(from_host)
    compose("up --build --detach")
    slow, victim = service("worker")
    throttle(slow, 0.1)
    let_run(run, workers=2)
    check_confinement(containers(f"com.docker.compose.project={NAME}"))
    compose("up --detach --no-recreate --scale worker=3")
    let_run(run, workers=3)
    wait_for("the new worker", lambda: prometheus.value("sum(macm_worker_joined)") == 3)
    # The first model comes only after 8,192 steps.
    wait_for_data(prometheus, run.name, "The merged model")

    sh("docker", "kill", victim["Id"])
    let_run(run, workers=2)
    compose("down")
    stopped = status(run)
    assert (stopped["state"], stopped["faults"]) == ("stopped", {"node": 1})
    assert stopped["checkpoint_env_steps"] == stopped["env_steps"]

    compose("up --detach")
    wait_for("the end", lambda: status(run)["state"] == "finished")
    assert results(run) == undisturbed and status(run)["resumes"] == 1
    assert {path.stat().st_uid for path in (checkout / "runs").rglob("*")} == {USER}

    def states(*names):
        return [(c["State"]["Status"], c["State"]["ExitCode"]) for n in names for c in service(n)]

    wait_for("clean exits", lambda: states("coordinator", "worker") == [("exited", 0)] * 3, 30)
    assert states("monitor", "prometheus", "grafana") == [("running", 0)] * 3

    # The next run gets a new directory, and the finished one is still shown.
    compose("down")
    compose("up --detach")
    prometheus = from_grafana(service("grafana")[0]["Id"])
    wait_for("both runs", lambda: prometheus.runs() == ["my grid-2", "my grid-1"])
    wait_for_data(Prometheus(from_host), run.name)
    final = json.loads((run / "summary.json").read_text())["final_return"]
    assert prometheus.value('macm_run_state{run="my grid-1"}') == 5
    assert prometheus.value('macm_test_return{run="my grid-1"}') == final

    short = ["--set=env.agents=4", "--set=run.steps=1", "--set=sharing.subscriptions=oracle"]
    sh(MACM, "run", "topologies/sensitive.toml", *short, "--out", "runs/heard", cwd=checkout)
    wait_for("subscriptions", lambda: LISTENING not in Prometheus(from_host).empty_panels("heard"))


@pytest.fixture
def swarm(checkout):
    state = sh("docker", "info", "--format", "{{.Swarm.LocalNodeState}}").strip()
    require(state == "inactive", "a Docker engine that is in no swarm")
    require(succeeds("docker", "inspect", "macm:test"), "the image that the compose test builds")
    sh("docker", "swarm", "init", "--advertise-addr=127.0.0.1", "--listen-addr=127.0.0.1")
    stack = yaml.safe_load((file := checkout / "configs/swarm/stack.yml").read_text())
    for name in "worker", "prometheus":
        stack["services"][name] |= LOCAL_DNS
    file.write_text(yaml.dump(stack))
    yield
    sh(checkout / "configs/swarm/deploy", "down", env=ENVIRONMENT)
    sh("docker", "swarm", "leave", "--force")
    succeeds("docker", "volume", "rm", f"{NAME}_prometheus")


def test_the_swarm_stack_replaces_a_killed_worker(swarm, checkout, undisturbed):
    run = checkout / "runs/my grid-1"
    (checkout / "runs").mkdir()
    os.chown(checkout / "runs", USER, USER)
    sh(checkout / "configs/swarm/deploy", env=ENVIRONMENT)
    wait_for("the workers", lambda: len(status(run)["nodes"]) == 2)
    slow, victim = containers(f"com.docker.swarm.service.name={NAME}_worker")
    throttle(slow, 0.1)
    prometheus = from_grafana(f"{NAME}-grafana")
    wait_for("the workers", lambda: prometheus.value("sum(macm_worker_joined)") == 2)
    grafana = json.loads(sh("docker", "inspect", f"{NAME}-grafana"))
    check_confinement(containers(f"com.docker.stack.namespace={NAME}") + grafana)

    sh("docker", "kill", victim["Id"])
    wait_for("the loss", lambda: len(status(run)["nodes"]) == 1)
    let_run(run, workers=2)
    throttle(slow, 1)
    wait_for("the end", lambda: status(run)["state"] == "finished")
    assert results(run) == undisturbed and (run / "summary.json").stat().st_uid == USER
    wait_for("the final state", lambda: prometheus.value("macm_run_state") == 5)


def test_an_image_with_python_trains_the_users_own_environment(compose, checkout):
    compose(
        "up --build --detach coordinator worker",
        MACM_IMAGE="macm:test-python",
        MACM_RUNTIME_IMAGE="macm-stand-in:python",
        MACM_REQUIREMENTS="# as in a file\npettingzoo>=1.25",
        MACM_TOPOLOGY="examples/python/commons.toml",
        MACM_OPTIONS="--workers 2",
    )
    run = checkout / "runs/commons-1"
    wait_for("the end", (run / "summary.json").exists)
    assert json.loads((run / "summary.json").read_text())["final_return"] > 14.5
    assert "pettingzoo" in json.loads((run / "packages.json").read_text())["packages"]
