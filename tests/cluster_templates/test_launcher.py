"""The files for `ray up`, checked offline."""

import copy
import re
import socket
from pathlib import Path

import botocore.session
import cfnlint.api
import jsonschema
import pytest
import yaml
from botocore.exceptions import ParamValidationError
from botocore.validate import validate_parameters
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.scripts.scripts import start

ROOT = Path(__file__).parents[2]
STACK = (ROOT / "clusters" / "aws-stack.yaml").read_text()


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    def refuse(*arguments, **options):
        pytest.fail(f"tried to reach the network: {arguments}")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)


def written(cloud):
    return yaml.safe_load((ROOT / "clusters" / f"{cloud}.yaml").read_text())


def machine(config, node_type):
    return config["available_node_types"][node_type]["node_config"]


@pytest.fixture(params=["aws", "gcp"])
def config(request):
    return written(request.param)


def start_options(config, role):
    """The options of a node's `ray start`, as Ray's own command line reads them."""
    [words] = re.findall(r"ray start (.*)", "\n".join(config[f"{role}_start_ray_commands"]))
    return start.make_context("start", words.split()).params


def openings(config):
    config = prepare_config(config)
    commands = [*config["head_start_ray_commands"], *config["worker_start_ray_commands"]]
    networks = [
        machine(config, name).get("networkInterfaces", [{}])[0].get("subnetwork", "default")
        for name in config["available_node_types"]
    ]
    found = {
        "no token": config.get("auth_mode") != "token" or "RAY_AUTH_MODE" in str(commands),
        "open Jobs API": start_options(config, "head")["dashboard_host"] != "127.0.0.1",
        "firewall rule": "IpPermissions" in config["provider"].get("security_group", {}),
        "shared network": config["provider"]["type"] == "gcp" and "default" in str(networks),
    }
    return [name for name, is_open in found.items() if is_open]


def test_rays_schema_accepts_it(config):
    prepared = prepare_config(config)
    validate_config(prepared)
    assert set(prepared["available_node_types"]) == {"head", "gpu"}
    assert start_options(prepared, "head")["autoscaling_config"]
    assert start_options(prepared, "worker")["address"] == "$RAY_HEAD_IP:6379"


@pytest.mark.parametrize("slip", [{"max_worker": 8}, {"max_workers": "8"}, {"auth_mode": "none"}])
def test_rays_schema_refuses_a_slip(config, slip):
    with pytest.raises((jsonschema.ValidationError, TypeError)):
        validate_config(prepare_config(config) | slip)


def test_no_port_is_open_without_a_token(config):
    assert openings(config) == []


def test_an_opening_is_noticed(config):
    assert openings(config | {"auth_mode": "disabled"}) == ["no token"]
    ruled = config["provider"] | {"security_group": {"IpPermissions": [{"FromPort": 8265}]}}
    assert openings(config | {"provider": ruled}) == ["firewall rule"]
    del config["head_start_ray_commands"]
    assert openings(config) == ["open Jobs API"]


def test_a_node_on_the_default_network_is_noticed():
    config = written("gcp")
    del machine(config, "gpu")["networkInterfaces"]
    assert openings(config) == ["shared network"]


def test_nodes_are_sent_what_they_install(config):
    mounts = config["file_mounts"]
    assert [source for source in mounts.values() if not (ROOT / source).exists()] == []
    assert {"pyproject.toml", "README.md", "robustness", "workloads"} <= set(mounts.values())
    [constraints] = re.findall(r"pip install .*-c (\S+)", "\n".join(config["setup_commands"]))
    assert mounts[constraints] == "clusters/constraints.txt"


def test_gpu_workers_scale_from_nothing_and_the_head_trains_nothing(config):
    head, gpu = (config["available_node_types"][name] for name in ("head", "gpu"))
    assert head["resources"] == {"CPU": 0}
    assert gpu["resources"]["GPU"] >= 1
    assert gpu["min_workers"] == 0 < gpu["max_workers"] <= config["max_workers"]


def test_only_workers_are_spot_machines():
    aws, gcp = written("aws"), written("gcp")
    assert machine(aws, "gpu")["InstanceMarketOptions"]["MarketType"] == "spot"
    assert machine(gcp, "gpu")["scheduling"]["provisioningModel"] == "SPOT"
    assert "InstanceMarketOptions" not in machine(aws, "head")
    assert "scheduling" not in machine(gcp, "head")


@pytest.mark.parametrize("node_type", ["head", "gpu"])
def test_ec2s_api_model_accepts_the_machines(node_type):
    ec2 = botocore.session.get_session().get_service_model("ec2")
    shape = ec2.operation_model("RunInstances").input_shape
    request = machine(written("aws"), node_type) | {"MinCount": 1, "MaxCount": 1}
    validate_parameters(request, shape)
    assert request["InstanceType"] in shape.members["InstanceType"].enum

    slipped = copy.deepcopy(request)
    slipped["BlockDeviceMappings"][0]["Ebs"]["Size"] = 100
    with pytest.raises(ParamValidationError):
        validate_parameters(slipped, shape)


def test_cfn_lint_accepts_the_stack_and_refuses_a_slip():
    assert cfnlint.api.lint(STACK, regions=["us-west-2"]) == []
    assert cfnlint.api.lint(STACK.replace("Ref: HeadRole", "Ref: Head"), regions=["us-west-2"])


@pytest.mark.parametrize("node_type", ["head", "gpu"])
def test_aws_nodes_have_a_role_that_may_use_the_bucket(node_type):
    stack = {name: part["Properties"] for name, part in yaml.safe_load(STACK)["Resources"].items()}
    wanted = machine(written("aws"), node_type)["IamInstanceProfile"]["Name"]
    [profile] = [part for part in stack.values() if part.get("InstanceProfileName") == wanted]
    assert {"Ref": "UseBucket"} in stack[profile["Roles"][0]["Ref"]]["ManagedPolicyArns"]


def test_gcp_workers_have_a_service_account_that_may_write():
    [account] = machine(written("gcp"), "gpu")["serviceAccounts"]
    assert account["scopes"][0].endswith("/devstorage.read_write")


def test_a_node_gets_what_triton_and_the_compiled_step_build_with(config):
    (packages,) = re.findall(r"apt-get install (.*?)&&", " ".join(config["setup_commands"]))
    assert {"g++", "python3-dev"} <= set(packages.split())
