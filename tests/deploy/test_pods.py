"""Each overlay's commands, variables and probes, run against the archive on the CPU."""

import json
import re
import subprocess

import harness
import pytest
from harness import wait_until
from manifests import (
    OVERLAYS,
    of_kind,
    output,
    pod_spec,
    render,
    variables,
    with_components,
    workloads,
)
from node import probe_path
from security.certificates import CLUSTER, Secret, new_authority

SECRETS = {"pando-hub-token": {"token": "hf_for_tests"}}
TRACE = f"00-{'1a' * 16}-{'2b' * 8}-01"
# No GPU is here, and a group would take every core.
ON_CPU = {"PANDO_DEVICE": "cpu", "PANDO_THREADS": "1"}


def traced_requests(container):
    lines = map(json.loads, container.log().splitlines())
    return {line["request_id"] for line in lines if line.get("traceparent") == TRACE}


def start_model(node, hub, checkpoint, objects, job, deployment):
    """Everything starts at once in a cluster, so the group's pod comes before the Job."""
    settings = variables(objects, pod_spec(job)["containers"][0])
    model, commit = settings["PANDO_MODEL"], settings["PANDO_REVISION"]
    hub.add(model, checkpoint, commit, token=SECRETS["pando-hub-token"]["token"])
    hub.add(model, {}, commit="f" * 40)  # The branch has moved on since.
    endpoint = {"HF_ENDPOINT": hub.url}

    waiting = node.run_pod(objects, deployment, endpoint, init=True)
    wait_until(lambda: model in waiting.log())
    assert waiting.process.poll() is None
    pull = node.run_pod(objects, job, endpoint, secrets=SECRETS)
    assert pull.process.wait(60) == 0, pull.log()
    asked = len(hub.seen)
    node.freeze(pod_spec(job)["volumes"][0]["persistentVolumeClaim"]["claimName"])
    assert waiting.process.wait(60) == 0, waiting.log()

    worker = node.run_pod(objects, deployment, endpoint | ON_CPU)
    worker.wait_ready(probe_path(worker, "startup"))
    assert len(hub.seen) == asked
    worker.model = model
    return worker


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_overlay_goes_from_an_empty_volume_to_a_cache_hit(node, hub, resolver, checkpoint, overlay):
    objects = render(overlay)
    changes = {"PANDO_DNS_SERVER": resolver.address, "PANDO_DISCOVER_INTERVAL": "0.1"}
    router = node.run_pod(objects, *workloads(objects, "router"), changes)
    router.wait_ready(probe_path(router, "liveness"))
    assert router.get(probe_path(router, "readiness")).status_code == 503
    assert router.get("/").ok

    pairs = zip(workloads(objects, "pull"), workloads(objects, "worker"), strict=True)
    workers = [start_model(node, hub, checkpoint, objects, *pair) for pair in pairs]
    (headless,) = [s for s in of_kind(objects, "Service") if s["spec"].get("clusterIP") == "None"]
    resolver.publish(headless["metadata"]["name"], [worker.host for worker in workers])
    router.wait_ready(probe_path(router, "readiness"))
    wait_until(lambda: router.metric("pando_router_workers", state="ready") == len(workers))

    for worker in workers:
        assert worker.get(probe_path(worker, "readiness")).ok
        assert worker.get(probe_path(worker, "liveness")).ok
        request = {"model": worker.model, "prompt": "A private prompt", "max_tokens": 4}
        headers = router.post("/v1/completions", request, headers={"traceparent": TRACE}).headers
        assert headers["pando-worker"] == f"{worker.host}:{worker.ports['grpc']}"
        worker.request_id = headers["pando-request-id"]
        address = f"{router.host}:{router.ports['grpc']}"
        call = {"model": worker.model, "prompt": request["prompt"], "sampling": {"max_tokens": 4}}
        grpcurl = ["grpcurl", "-plaintext", "-d", json.dumps(call), address]
        answer = json.loads(output(*grpcurl, "pando.v1.Inference/Generate"))
        assert answer["usage"]["cached_tokens"] == len(request["prompt"]) - 1

    for container in (router, *workers):
        assert container.stop() == 0
        assert all(json.loads(line)["message"] for line in container.log().splitlines())
        assert "private" not in container.log()
    for worker in workers:
        assert worker.request_id in traced_requests(router) & traced_requests(worker)


def test_components_bring_keys_and_a_cache_that_outlasts_the_container(
    node, hub, checkpoint, tmp_path
):
    additions = {"overlays/cpu-trial": ["api-keys", "disk-cache"]}
    objects = render("cpu-trial", with_components(tmp_path, additions))
    (node.volume("api-keys") / "keys").write_text("sk-for-tests acme\n")
    (job,), (deployment,) = workloads(objects, "pull"), workloads(objects, "worker")

    def cached_tokens(worker):
        changes = {"PANDO_DISCOVER": "", "PANDO_WORKER": f"{worker.host}:{worker.ports['grpc']}"}
        router = node.run_pod(objects, *workloads(objects, "router"), changes)
        router.wait_ready(probe_path(router, "readiness"))
        request = {"prompt": "word " * 40, "max_tokens": 1}
        assert router.post("/v1/completions", request).status_code == 401
        answer = router.post("/v1/completions", request, headers={"x-api-key": "sk-for-tests"})
        assert worker.stop() == 0
        return answer.json()["usage"]["prompt_tokens_details"]["cached_tokens"]

    assert cached_tokens(start_model(node, hub, checkpoint, objects, job, deployment)) == 0
    restarted = node.run_pod(objects, deployment, ON_CPU)
    restarted.wait_ready(probe_path(restarted, "startup"))
    assert cached_tokens(restarted) == 199


def test_probes_and_scrapes_go_on_under_tls(node, hub, checkpoint, tmp_path):
    additions = {"overlays/cpu-trial": ["monitoring", "tls", "mutual-tls"]}
    objects = render("cpu-trial", with_components(tmp_path, additions))
    authority = new_authority(tmp_path)
    Secret(node.volume("tls"), authority.issue("DNS:pando.pando.svc"))
    Secret(node.volume("cluster-tls"), authority.issue(CLUSTER))
    (job,), (deployment,) = workloads(objects, "pull"), workloads(objects, "worker")
    worker = start_model(node, hub, checkpoint, objects, job, deployment)
    changes = {"PANDO_DISCOVER": "", "PANDO_WORKER": f"{worker.host}:{worker.ports['grpc']}"}
    router = node.run_pod(objects, *workloads(objects, "router"), changes)

    def fetch(pod, scheme, name, path, *trust):
        port = pod.ports["http"]
        curl = ["curl", "--fail", "--noproxy", "*", "--resolve", f"{name}:{port}:{pod.host}"]
        url = f"{scheme.lower()}://{name}:{port}{path}"
        return subprocess.run([*curl, *trust, url], capture_output=True, text=True).stdout

    (monitor,) = of_kind(objects, "PodMonitor")
    scrapes = {e["relabelings"][0]["regex"]: e for e in monitor["spec"]["podMetricsEndpoints"]}
    for pod, uses in [(worker, {"cluster"}), (router, {"cluster", "clients"})]:
        for kind in ("readiness", "liveness"):
            probe = pod.spec[f"{kind}Probe"]["httpGet"]
            # A kubelet checks no certificate.
            words = (pod, probe.get("scheme", "HTTP"), "pod", probe["path"], "--insecure")
            wait_until(lambda words=words: fetch(*words))
        scrape = scrapes[pod.spec["name"]]
        name = scrape.get("tlsConfig", {}).get("serverName", "pod")
        trust = ("--cacert", node.volume("tls") / "ca.crt")
        text = fetch(pod, scrape.get("scheme", "http"), name, scrape["path"], *trust)
        assert set(re.findall(r'expiry_timestamp_seconds{use="(\w+)"}', text)) == uses


def test_job_without_the_secret_says_what_is_missing_and_the_pod_can_be_deleted(node, hub):
    objects = render("llama-70b-a100-80")
    (model,) = of_kind(objects, "ConfigMap")
    hub.add(model["data"]["PANDO_MODEL"], {}, token="hf_for_tests")
    pull = node.run_pod(objects, *workloads(objects, "pull"), {"HF_ENDPOINT": hub.url})
    assert pull.process.wait(60) == 1
    assert "HF_TOKEN" in pull.log()
    waiting = node.run_pod(objects, *workloads(objects, "worker"), init=True)
    wait_until(waiting.log)
    assert waiting.stop() == 1


def test_every_variable_is_a_flag_of_its_command():
    """A misspelt one would be ignored."""
    objects = [item for overlay in OVERLAYS for item in render(overlay)]
    for command in ("router", "worker", "pull"):
        flags = re.findall(r"--([\w-]+)", harness.pando(command, "--help").stdout)
        known = {"PANDO_" + flag.upper().replace("-", "_") for flag in flags}
        for workload in workloads(objects, command):
            names = variables(objects, *pod_spec(workload)["containers"])
            assert {name for name in names if name.startswith("PANDO_")} <= known
