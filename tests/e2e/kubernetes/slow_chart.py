"""The Helm chart in a real API server, and the image's daemons: `make test-kubernetes`."""

import contextlib
import json

import pytest
from control_plane import TOOLS, ControlPlane, output_of
from harness import ROOT, Cluster, castor, free_ports, wait_until
from jobs import assert_runs, fetch, put, samples
from pods import IMAGE, run_pod

CHART = ROOT / "scripts/kubernetes/castor"


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane")) as running:
        running.start()
        yield running


def install(plane, cluster, release, role, **values):
    key = f"--from-file=daemon.key={cluster.folder}/{role}.key"
    plane.run("kubectl", "create", "secret", "generic", f"{release}-key", key)
    values |= {"role": cluster.kind(role), "keySecret": f"{release}-key"}
    flags = [f"--set-file=clusterFile={cluster.file}"]
    flags += [f"--set-json={name}={json.dumps(value)}" for name, value in values.items()]
    plane.run("helm", "lint", "--strict", CHART, *flags)
    plane.run("helm", "install", release, CHART, *flags)


def pod_named(plane, name):
    wait_until(lambda: plane.has("pod", name), seconds=120)
    return plane.get("pod", name)


def answers(container, probe):
    asked = container[probe]["httpGet"]
    (port,) = [p["containerPort"] for p in container["ports"] if p["name"] == asked["port"]]
    with contextlib.suppress(ConnectionError):
        return fetch(port, asked["path"])[0] == 200
    return False


def test_three_releases_make_a_cluster_that_serves(plane, tmp_path):
    cluster = Cluster(tmp_path / "cluster")
    pages = dict(zip(cluster.roles, free_ports(3), strict=True))
    for role in cluster.roles:
        ports = {"service.port": cluster.ports[role], "metrics.port": pages[role]}
        install(plane, cluster, role, role, flags=["--jobs", 2], **ports)
    pods = {role: pod_named(plane, f"{role}-0") for role in cluster.roles}

    for start in range(2):
        with contextlib.ExitStack() as stack:
            daemons = [
                stack.enter_context(run_pod(plane, pod, tmp_path / role))
                for role, pod in pods.items()
            ]
            for pod in pods.values():
                (container,) = pod["spec"]["containers"]
                wait_until(lambda container=container: answers(container, "startupProbe"))
                assert answers(container, "livenessProbe") and answers(container, "readinessProbe")
            castor("status", *cluster.flags)
            if start == 0:
                expected = put(cluster, "m", "--quota", 100)
            assert_runs(cluster.flags, "m", expected)
            for port in pages.values():
                text = fetch(port, "/metrics")[1]
                output_of(TOOLS / "promtool", "check", "metrics", input=text)
                assert samples(text)["castor_places"] == 2
            for daemon in daemons:
                daemon.terminate()
            assert [daemon.wait(60) for daemon in daemons] == [0, 0, 0]


def test_replicas_with_gpus_get_a_service_each_and_share_a_volume(plane, tmp_path):
    cluster = Cluster(tmp_path / "cluster", replicas=2)
    values = {"replicas": 2, "gpu.enabled": True, "service.type": "LoadBalancer"}
    install(plane, cluster, "wide", "party1", **values)
    for replica in range(2):
        pod = pod_named(plane, f"wide-{replica}")
        labels, (container,) = pod["metadata"]["labels"], pod["spec"]["containers"]
        assert labels["apps.kubernetes.io/pod-index"] == str(replica)
        assert plane.get("service", f"wide-{replica}")["spec"]["selector"].items() <= labels.items()
        assert container["resources"]["limits"].keys() == {"cpu", "memory", "nvidia.com/gpu"}
        assert "--device=cuda" in container["args"]
    plane.run("helm", "uninstall", "wide")
    claim = plane.get("persistentvolumeclaim", "wide-state")
    assert claim["spec"]["accessModes"] == ["ReadWriteMany"]
    assert "deletionTimestamp" not in claim["metadata"]


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("keySecret=", "name the Secret"),
        ("clusterFile=", "give the cluster file"),
        ("role=client", "role"),
        ("replica=2", "replica"),
    ],
)
def test_the_chart_refuses_bad_values(plane, setting, words):
    with pytest.raises(AssertionError, match=words):
        plane.run("helm", "template", CHART, "--set=keySecret=k,clusterFile=c", f"--set={setting}")


def test_the_image_is_not_roots_and_has_the_charts_version(plane):
    image = json.loads((IMAGE / "image.json").read_text())["OCIv1"]["config"]
    assert image["User"] == "10001:10001"
    version = castor("--version").stdout.split()[1]
    assert f"appVersion: {version}\n" in plane.run("helm", "show", "chart", CHART)
