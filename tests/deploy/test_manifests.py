"""The manifests against a real API server, and against one another."""

import json
import re

import daemons
import pytest
from manifests import (
    K8S,
    OVERLAYS,
    of_kind,
    output,
    pod_labels,
    pod_spec,
    render,
    tool,
    variables,
    with_components,
    workloads,
)

APPLY = ("apply", "--validate=strict", "--warnings-as-errors")
DRY_RUN = (*APPLY, "--dry-run=server", "--filename=-")
OPERATOR_KINDS = ("PodMonitor", "PrometheusRule")
BOTH = "llama-and-mixtral"
# Lists the fields of each object that the Prometheus Operator's schema rejects.
REJECTED_FIELDS = """
import json, sys, pydantic
from cloudcoil.models.prometheus_operator import v1

def rejected(item):
    try:
        getattr(v1, item["kind"]).model_validate(item, extra="forbid")
    except pydantic.ValidationError as failure:
        return sorted({error["loc"][-1] for error in failure.errors()})
    return []

print(json.dumps([rejected(item) for item in json.load(sys.stdin)]))
"""


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    with daemons.api_server(tmp_path_factory.mktemp("kubernetes")) as run:
        succeeded(run(*APPLY, f"--filename={K8S}/base/namespace.yaml"))
        yield run


@pytest.fixture(scope="module")
def with_everything(tmp_path_factory):
    additions = {
        f"overlays/{BOTH}": ["monitoring", "dashboard", "api-keys", "tls", "mutual-tls"],
        "models/llama-70b-a100-80": ["autoscaling", "disk-cache"],
        "models/mixtral-a100-80": ["no-spare-gpus"],
    }
    return render(BOTH, with_components(tmp_path_factory.mktemp("edited"), additions))


def succeeded(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def pod_of(workload):
    metadata = {**workload["metadata"], "labels": pod_labels(workload)}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec(workload)}


def selected(objects, selector):
    """The workloads whose pods a label selector matches, by name."""
    wanted = [(key, [value]) for key, value in selector["matchLabels"].items()]
    wanted += [(term["key"], term["values"]) for term in selector.get("matchExpressions", [])]
    return {
        item["metadata"]["name"].removeprefix("pando-")
        for item in of_kind(objects, "Deployment", "Job")
        if all(pod_labels(item).get(key) in values for key, values in wanted)
    }


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_server_accepts_the_overlay_and_its_pods(kubectl, overlay):
    objects = render(overlay)
    applied = kubectl(*APPLY, "--dry-run=server", f"--kustomize={K8S}/overlays/{overlay}")
    assert len(succeeded(applied).splitlines()) == len(objects)
    pods = [pod_of(item) for item in of_kind(objects, "Deployment", "Job")]
    assert len(succeeded(kubectl(*DRY_RUN, objects=pods)).splitlines()) == len(pods) >= 3


def test_server_refuses_a_misspelt_field(kubectl):
    (router,) = workloads(render("cpu-trial"), "router")
    pod_spec(router)["enableServiceLink"] = False
    result = kubectl(*DRY_RUN, objects=[router])
    assert result.returncode != 0
    assert 'unknown field "spec.template.spec.enableServiceLink"' in result.stderr


def test_namespace_refuses_a_root_pod(kubectl):
    (worker,) = workloads(render("cpu-trial"), "worker")
    pod_spec(worker)["securityContext"] |= {"runAsUser": 0, "runAsNonRoot": False}
    result = kubectl(*DRY_RUN, objects=[pod_of(worker)])
    assert result.returncode != 0
    assert re.search(r'forbidden: violates PodSecurity "restricted.*runAsUser=0', result.stderr)


def test_server_accepts_the_components(kubectl, with_everything):
    built_in = [item for item in with_everything if item["kind"] not in OPERATOR_KINDS]
    assert "configmap/pando-dashboard" in succeeded(kubectl(*DRY_RUN, objects=built_in))
    succeeded(kubectl(*DRY_RUN, objects=[pod_of(item) for item in of_kind(built_in, "Deployment")]))
    (autoscaler,) = of_kind(built_in, "HorizontalPodAutoscaler")
    llama, mixtral = workloads(built_in, "worker")
    assert autoscaler["spec"]["scaleTargetRef"]["name"] == llama["metadata"]["name"]
    assert llama["spec"]["strategy"]["rollingUpdate"] == {"maxSurge": 1, "maxUnavailable": 0}
    assert mixtral["spec"]["strategy"]["rollingUpdate"] == {"maxSurge": 0, "maxUnavailable": 1}


def test_operator_schemas_accept_the_monitoring_component_but_no_misspelling(with_everything):
    good = json.dumps(of_kind(with_everything, *OPERATOR_KINDS))
    bad = good.replace('"interval"', '"intervall"').replace('"for"', '"forr"')
    objects = json.dumps(json.loads(good) + json.loads(bad))
    rejected = json.loads(output(tool("python"), "-c", REJECTED_FIELDS, input=objects))
    assert rejected == [[], [], ["intervall"], ["forr"]]


def test_upgrade_goes_as_the_manual_says(kubectl):
    objects = render(BOTH)
    succeeded(kubectl(*APPLY, "--filename=-", objects=objects))
    llama = ("--namespace=pando", "deployment/pando-worker-llama-70b")
    succeeded(kubectl("scale", *llama, "--replicas=3"))
    upgraded = json.loads(re.sub(r'(pando-\w+):[\d.]+"', r'\1:next"', json.dumps(objects)))
    assert "field is immutable" in kubectl(*DRY_RUN, objects=upgraded).stderr
    pull = "--selector=app.kubernetes.io/component=pull"
    succeeded(kubectl("delete", "--namespace=pando", "job", pull))
    image = ("get", *llama, "--output=jsonpath={.spec.template.spec.containers[0].image}")
    weights_first = "--selector=app.kubernetes.io/component!=worker"
    applied = succeeded(kubectl(*APPLY, weights_first, "--filename=-", objects=upgraded))
    assert "job.batch/pando-pull-llama-70b created" in applied
    assert succeeded(kubectl(*image)) != "pando-cuda:next"
    succeeded(kubectl(*APPLY, "--filename=-", objects=upgraded))
    assert succeeded(kubectl(*image)) == "pando-cuda:next"
    assert succeeded(kubectl("get", *llama, "--output=jsonpath={.spec.replicas}")) == "3"
    # A claim's deletion waits for a controller, and none runs.
    rest = [item for item in objects if item["kind"] not in ("Namespace", "PersistentVolumeClaim")]
    succeeded(kubectl("delete", "--wait=false", "--filename=-", objects=rest))


def test_selectors_pick_the_right_pods(with_everything):
    objects, workers = with_everything, {"worker-llama-70b", "worker-mixtral"}
    assert {
        item["metadata"]["name"]: selected(objects, {"matchLabels": item["spec"]["selector"]})
        for item in of_kind(objects, "Service")
    } == {"pando": {"router"}, "pando-status": {"router"}, "pando-workers": workers}
    for item in of_kind(objects, "Deployment", "PodDisruptionBudget"):
        name = item["metadata"]["name"].removeprefix("pando-")
        assert selected(objects, item["spec"]["selector"]) == {name}
    (monitor,) = of_kind(objects, "PodMonitor")
    assert selected(objects, monitor["spec"]["selector"]) == {"router", *workers}

    (policy,) = of_kind(objects, "NetworkPolicy")
    assert selected(objects, policy["spec"]["podSelector"]) == workers
    calls, scrapes = policy["spec"]["ingress"]
    assert selected(objects, calls["from"][0]["podSelector"]) == {"router", *workers}
    ports = pod_spec(workloads(objects, "worker")[0])["containers"][0]["ports"]
    assert {port["name"]: [{"port": port["containerPort"]}] for port in ports} == {
        "grpc": calls["ports"],
        "http": scrapes["ports"],
    }


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_pods_are_locked_down_and_their_deadlines_nest(overlay):
    objects = render(overlay)
    for item in of_kind(objects, "Deployment", "Job"):
        pod = pod_spec(item)
        assert pod["enableServiceLinks"] is False
        # A router catches SIGTERM from its start. The others rely on not being process 1.
        assert pod.get("shareProcessNamespace") or item in workloads(objects, "router")
        for container in pod["containers"] + pod.get("initContainers", []):
            assert container["securityContext"]["readOnlyRootFilesystem"]
    for model in of_kind(objects, "ConfigMap"):
        assert re.fullmatch("[0-9a-f]{40}", model["data"]["PANDO_REVISION"])

    probe = pod_spec(workloads(objects, "worker")[0])["containers"][0]["startupProbe"]
    load_seconds = probe["periodSeconds"] * probe["failureThreshold"]
    assert load_seconds >= 140e9 / 40e6
    for item in of_kind(objects, "Deployment"):
        (container,) = pod_spec(item)["containers"]
        pause = container["lifecycle"]["preStop"]["sleep"] if "lifecycle" in container else {}
        drain = int(variables(objects, container)["PANDO_DRAIN_SECONDS"])
        assert pod_spec(item)["terminationGracePeriodSeconds"] > pause.get("seconds", 0) + drain
        assert item["spec"]["progressDeadlineSeconds"] > load_seconds
