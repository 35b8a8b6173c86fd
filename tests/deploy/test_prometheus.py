"""A real Prometheus scrapes a live cluster, and answers the dashboard's queries."""

import json
import math
import re
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import daemons
import harness
import pytest
from harness import wait_until
from manifests import K8S, write_rule_file
from security.certificates import CLUSTER, new_authority

DASHBOARD = json.loads((K8S / "components/dashboard/pando.json").read_text())
QUERIES = {
    panel["title"]: [target["expr"] for target in panel["targets"]]
    for panel in DASHBOARD["panels"]
    if panel["type"] != "row"
}
QUIET = (
    "Queues",
    "Preemptions per second",
    "Tokens below the device, and pinned",
    "Waiting at the routers",
    "Refused pins per second",
    "Pictures per second",
    "Time on pictures",
    "Memory for pictures",
    "Drafted tokens per second",
    "Failovers per second",
    "Refusals per second",
)


@pytest.fixture(scope="module")
def scraped(tiny, tmp_path_factory):
    """A cluster that was scraped while idle, under load, and idle again."""
    folder = tmp_path_factory.mktemp("prometheus")
    flags = [*tiny(), "--kv-tokens", 2048, "--host-cache", "1MB", "--disk-cache", folder / "kv"]
    tls = new_authority(folder).issue(CLUSTER).cluster_flags()
    flags += tls
    with (
        harness.cluster(flags, flags, router=tls) as router,
        daemons.Prometheus(folder, [router, *router.workers], write_rule_file(folder)) as server,
    ):

        def wait_for_scrapes(count):
            since = time.time()

            def all_scraped():
                time.sleep(0.1)
                often_enough = f"sum_over_time(up[{window_since(since)}]) >= {count}"
                return len(server.query(often_enough)) == 3

            wait_until(all_scraped)

        def converse(user):
            text, usages = f"User {user} says: " + "blah " * 30, []
            for turn in range(user % 5 + 1):
                text += f"Turn {turn}. " * 10
                usages.append(router.complete(text, max_tokens=8, regex="Yes, .*")["usage"])
            return usages

        server.wait_ready("/-/ready")
        wait_for_scrapes(1)
        start = time.time()
        wait_for_scrapes(5)
        # A tenant's series is born with its first request, so a scrape must fall inside the load.
        usages = []
        for users in (range(20), range(20, 40)):
            with ThreadPoolExecutor(4) as pool:
                usages += [usage for turns in pool.map(converse, users) for usage in turns]
            wait_for_scrapes(5)
        end = time.time()
        # Scrapes on both sides keep Prometheus from extrapolating past the window.
        wait_for_scrapes(1)

        def query(expression, model=".*"):
            """With the variables that Grafana would fill in."""
            window = f"{round((end - start) * 1000)}ms"
            values = {"__range": window, "__rate_interval": window, "namespace": "pando"}
            filled = re.sub(r"\$(\w+)", lambda m: (values | {"model": model})[m[1]], expression)
            return server.query(filled, time=end)

        prompt = sum(usage["prompt_tokens"] for usage in usages)
        cached = sum(usage["prompt_tokens_details"]["cached_tokens"] for usage in usages)
        yield SimpleNamespace(
            router=router, server=server, query=query, prompt=prompt, cached=cached
        )


def window_since(moment):
    return f"{round((time.time() - moment) * 1000)}ms"


@pytest.mark.parametrize("model", [".*", "tiny"])
def test_every_dashboard_query_returns_data(scraped, model):
    for title, expressions in QUERIES.items():
        for expression in expressions:
            values = [value for _, value in scraped.query(expression, model)]
            assert values, title
            assert all(map(math.isfinite, values)), title
            assert any(values) or title in QUIET, title
    assert scraped.query(QUERIES["Hit rate"][0], "absent") == []


def test_legends_and_variables_name_labels_that_exist(scraped):
    for panel in DASHBOARD["panels"]:
        for target in panel.get("targets", []):
            wanted = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
            assert all(wanted <= set(labels) for labels, _ in scraped.query(target["expr"]))
    for variable in DASHBOARD["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert {labels[label] for labels, _ in scraped.query(selector)} in ({"pando"}, {"tiny"})


def test_hit_rate_is_the_one_summed_from_responses(scraped):
    assert 0.3 < scraped.cached / scraped.prompt < 0.9
    for program in ("router", "worker"):
        totals = [
            f"sum(pando_{program}_{kind}_tokens_total)" for kind in ("prompt", "cached_prompt")
        ]
        assert [scraped.query(total)[0][1] for total in totals] == [scraped.prompt, scraped.cached]
    # rate() scales each target by how its scrapes fall in the window, which can differ by one.
    expected = pytest.approx(scraped.cached / scraped.prompt, abs=0.01)
    for title in (
        "Hit rate",
        "Hit rate by model",
        "Hit rate by tier",
        "Predicted against actual hits",
    ):
        assert sum(value for _, value in scraped.query(QUERIES[title][-1])) == expected, title


def test_recording_rules_give_data_and_no_alert_fires(scraped):
    def rules():
        groups = scraped.server.get("/api/v1/rules").json()["data"]["groups"]
        return [rule for group in groups for rule in group["rules"]]

    wait_until(lambda: all(rule["health"] == "ok" for rule in rules()))
    for rule in rules():
        if rule["type"] == "alerting":
            # The small pools do turn over quickly.
            assert rule["state"] == "inactive" or rule["name"] == "PandoEvictionChurn"
        elif not rule["name"].endswith(":baseline"):  # That needs half an hour of history.
            assert scraped.server.query(rule["name"]), rule["name"]


def test_manual_lists_what_a_cluster_exports(scraped):
    exported = {}
    for server in (scraped.router, *scraped.router.workers):
        text = server.get("/metrics").text
        for name, kind in re.findall(r"^# TYPE (\w+) (\w+)$", text, re.M):
            series = re.findall(rf"^{name}(?:_count)?{{(.*)}} ", text, re.M)
            exported[name] = (kind, set(re.findall(r'(\w+)="', " ".join(series))))
    manual = (harness.ROOT / "docs/metrics.md").read_text()
    listed = {
        name: (kind, set(re.findall(r"`(\w+)`", labels)))
        for name, kind, labels in re.findall(r"^\| `(\w+)` \| (\w+) \|([^|]*)\|", manual, re.M)
    }
    del listed["pando_worker_kernel_fallback"]  # Only a GPU whose kernel failed its check has it.
    assert listed == exported
