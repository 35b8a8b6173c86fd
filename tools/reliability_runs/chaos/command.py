"""Kills, freezes and cuts off parts of a cluster under load, and checks every answer."""

import argparse
import asyncio
import time
from collections import Counter
from collections.abc import Sequence

from tools.comparisons.arguments import positive
from tools.comparisons.report import Report
from tools.reliability_runs import tiny_model
from tools.reliability_runs.chaos.cluster import DEADLINES, GROUPS, Cluster
from tools.reliability_runs.chaos.faults import KINDS
from tools.reliability_runs.chaos.load import Load
from tools.reliability_runs.chaos.schedule import Schedule, plan
from tools.reliability_runs.chaos.verdicts import BROKEN, Sent, Strike, Verdict, judge
from tools.reliability_runs.client import Answer, Attempt, Client, Request
from tools.reliability_runs.server import PATIENCE_SECONDS, Servers

_MOST_LISTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=1, help="decides the requests and the faults")
    parser.add_argument("--faults", type=positive, default=200, help="how many")
    parser.add_argument("--requests", type=positive, default=10_000, help="how many")
    parser.add_argument(
        "--kinds", nargs="+", choices=KINDS, metavar="KIND", default=list(KINDS), help="of fault"
    )


async def _undisturbed_answers(servers: Servers, requests: Sequence[Request]) -> list[Answer]:
    """From one group of one rank, with no lower tier and no speculation."""
    arguments = [*tiny_model.worker_arguments(servers.scratch), "--no-speculation"]
    group = servers.start("undisturbed-group", arguments)
    client = Client(await servers.start_router("undisturbed-router", [group.address]))
    seats = asyncio.Semaphore(48)

    async def ask(request: Request) -> Answer:
        async with seats, asyncio.timeout(PATIENCE_SECONDS):
            attempt = await client.send(Attempt(request))
        if attempt.error:
            raise ConnectionError(f"with no fault, {request} gives {attempt.error}")
        return attempt.answer

    async with client.channel:
        answers = await asyncio.gather(*map(ask, requests))
    servers.kill_all()
    return answers


def _report_verdicts(report: Report, judged: Sequence[tuple[Sent, Verdict, str]]) -> None:
    counts = Counter(verdict for _, verdict, _ in judged)
    report.samples["requests"] = [len(judged)]
    for verdict in Verdict:
        report.samples[verdict.value] = [counts[verdict]]
    report.failures += [f"{counts[v]} requests: {v.value}" for v in BROKEN if counts[v]]
    for listed in (*BROKEN, Verdict.TWO_DEATHS):
        cases = [(sent, evidence) for sent, verdict, evidence in judged if verdict is listed]
        for sent, evidence in cases[:_MOST_LISTED]:
            where = f"request {sent.number}, {sent.attempt.request.route} at {sent.router}"
            report.notes.append(f"{listed.value}: {where}: {evidence}")
        if len(cases) > _MOST_LISTED:
            report.notes.append(f"{listed.value}: {len(cases) - _MOST_LISTED} more are in the JSON")


def _report_strikes(report: Report, strikes: Sequence[Strike]) -> None:
    report.samples["faults"] = [len(strikes)]
    report.samples["faults_that_touched_a_request"] = [sum(s.touched > 0 for s in strikes)]
    for kind in KINDS:
        if touched := [strike.touched for strike in strikes if strike.kind == kind]:
            report.samples[f"{kind}_faults"] = [len(touched)]
            report.samples[f"{kind}_requests_touched"] = [sum(touched)]


def _report_timeline(
    report: Report, strikes: Sequence[Strike], judged: Sequence[tuple[Sent, Verdict, str]]
) -> None:
    """Each fault, and each request that failed, in seconds since the Unix epoch as in the logs."""
    epoch = time.time() - time.monotonic()
    for strike in strikes:
        fault = {"fault": strike.kind, "victim": strike.victim, "touched": strike.touched}
        report.results.append(fault | {"from": epoch + strike.began, "to": epoch + strike.ended})
    for sent, verdict, evidence in judged:
        if verdict in (*BROKEN, Verdict.TWO_DEATHS, Verdict.NO_GROUP):
            attempt = sent.attempt
            report.results.append(
                {"request": sent.number, "verdict": verdict.value, "evidence": evidence}
                | {"router": sent.router, "route": attempt.request.route}
                | {"body": attempt.request.body}
                | {"from": epoch + attempt.started, "to": epoch + attempt.ended}
            )
    report.results.sort(key=lambda result: result["from"])


async def run(arguments: argparse.Namespace, servers: Servers) -> Report:
    if arguments.requests < arguments.faults:
        raise SystemExit("tools/reliability: --requests must be at least --faults")
    rounds = plan(arguments.seed, arguments.faults, arguments.requests, arguments.kinds)
    answers = await _undisturbed_answers(servers, [r for each in rounds for r in each.requests])
    cluster = Cluster()
    await cluster.start(servers)
    load = Load(cluster.routers, arguments.seed)
    schedule = Schedule(cluster, load)
    await schedule.play(rounds)

    settings = {
        "seed": str(arguments.seed),
        "cluster": f"2 routers and {GROUPS} groups, half with --tp 2, with host and disk tiers",
        "model": tiny_model.DESCRIPTION,
        "deadlines": " ".join(f"{name}={value}" for name, value in DEADLINES.items()),
    }
    report = Report("chaos", settings, failures=list(schedule.problems))
    names = cluster.names_by_address()
    judged = [(s, *judge(s, answers[s.number], schedule.strikes, names)) for s in load.sent]
    _report_verdicts(report, judged)
    if not schedule.problems:
        left = await cluster.held_at_rest() | await cluster.kill_and_count_leftovers()
        report.failures += [f"afterwards, {name} is {n:g}" for name, n in left.items() if n]
        report.samples |= {name: [count] for name, count in (left | cluster.counts).items()}
    report.samples["slowest_request_s"] = [
        max(s.attempt.ended - s.attempt.started for s in load.sent)
    ]
    _report_strikes(report, schedule.strikes)
    _report_timeline(report, schedule.strikes, judged)
    return report
