"""The KubeRay manifests, checked offline."""

import shlex
from pathlib import Path

import kubernetes_validate
import pytest
import typer.main
import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)

from robustness.cli.app import app

FOLDER = Path(__file__).parents[2] / "clusters" / "kubernetes"


def manifests(name):
    return {part["kind"]: part for part in yaml.safe_load_all((FOLDER / name).read_text())}


def validate(manifest):
    return kubernetes_validate.validate(manifest, "1.33", strict=True)


@pytest.fixture(params=["RayCluster", "RayJob"])
def cluster(request):
    """The RayCluster, or the one that the RayJob makes."""
    manifest = manifests(f"{request.param.lower()}.yaml")[request.param]
    return manifest | {"spec": manifest["spec"].get("rayClusterSpec", manifest["spec"])}


def pods(cluster):
    groups = [cluster["spec"]["headGroupSpec"], *cluster["spec"]["workerGroupSpecs"]]
    return [{"apiVersion": "v1", "kind": "Pod", **group["template"]} for group in groups]


def openings(cluster, policy):
    spec, head = cluster["spec"], cluster["spec"]["headGroupSpec"]
    templates = str(pods(cluster))
    guarded = (
        policy["metadata"]["namespace"] == cluster["metadata"]["namespace"]
        and policy["spec"]["podSelector"] == {}
        and "Ingress" in policy["spec"]["policyTypes"]
    )
    # Outsiders may reach the Jobs API alone, which asks for the token.
    outsiders = [
        rule for rule in policy["spec"]["ingress"] if rule["from"] != [{"podSelector": {}}]
    ]
    ports = {port.get("port") for rule in outsiders for port in rule.get("ports") or [{}]}
    found = {
        "no token": spec.get("authOptions") != {"mode": "token"} or "RAY_AUTH" in templates,
        "published": head["serviceType"] != "ClusterIP"
        or {"enableIngress", "headService"} & {*head},
        "host port": "hostPort" in templates or "hostNetwork" in templates,
        "unguarded": not guarded or ports - {8265},
    }
    return [name for name, is_open in found.items() if is_open]


@pytest.fixture
def policy():
    return manifests("namespace.yaml")["NetworkPolicy"]


@pytest.mark.parametrize("kind", ["Namespace", "ServiceAccount", "NetworkPolicy"])
def test_kubernetes_accepts_the_core_kinds_and_refuses_a_slip(kind):
    manifest = manifests("namespace.yaml")[kind]
    assert validate(manifest) == "1.33"
    manifest["metadata"]["label"] = {}
    with pytest.raises(kubernetes_validate.ValidationError):
        validate(manifest)


def test_kubernetes_accepts_the_pods_and_refuses_a_slip(cluster):
    for pod in pods(cluster):
        assert validate(pod) == "1.33"
        pod["spec"]["containers"][0]["resources"]["limit"] = {}
        with pytest.raises(kubernetes_validate.ValidationError):
            validate(pod)


def test_rays_autoscaler_finds_gpu_workers_and_refuses_a_slip(cluster):
    types = _derive_autoscaling_config_from_ray_cr(cluster)["available_node_types"]
    assert types["headgroup"]["resources"]["CPU"] == 0
    assert types["gpu"]["resources"]["GPU"] == 1
    assert types["gpu"]["min_workers"] == 0 < types["gpu"]["max_workers"]
    assert cluster["spec"]["enableInTreeAutoscaling"] is True

    del cluster["spec"]["workerGroupSpecs"][0]["maxReplicas"]
    with pytest.raises(KeyError, match="maxReplicas"):
        _derive_autoscaling_config_from_ray_cr(cluster)


def test_every_pod_has_the_account_that_may_use_the_bucket(cluster):
    account = manifests("namespace.yaml")["ServiceAccount"]["metadata"]
    assert cluster["metadata"]["namespace"] == account["namespace"]
    assert {pod["spec"]["serviceAccountName"] for pod in pods(cluster)} == {account["name"]}


def test_no_port_is_open_without_a_token(cluster, policy):
    assert openings(cluster, policy) == []


def test_an_opening_is_noticed(cluster, policy):
    del cluster["spec"]["authOptions"]
    cluster["spec"]["headGroupSpec"]["serviceType"] = "LoadBalancer"
    pods(cluster)[1]["spec"]["hostNetwork"] = True
    del policy["spec"]["ingress"][1]["ports"]
    assert openings(cluster, policy) == ["no token", "published", "host port", "unguarded"]


def test_the_job_is_a_valid_command_on_the_mounted_study():
    job = manifests("rayjob.yaml")["RayJob"]["spec"]
    program, command, *words = shlex.split(job["entrypoint"])
    options = typer.main.get_command(app).commands[command].make_context(command, words).params
    [head] = job["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"]
    assert (program, options["address"]) == ("robustness", "auto")
    assert str(Path(options["study"]).parent) == head["volumeMounts"][0]["mountPath"]
