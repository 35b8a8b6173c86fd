"""What the runs accept and reject, with no cluster."""

import pytest

from tools.reliability_runs.chaos.faults import KINDS
from tools.reliability_runs.chaos.schedule import plan
from tools.reliability_runs.chaos.verdicts import Effect, Sent, Strike, Verdict, judge
from tools.reliability_runs.client import Attempt, Request
from tools.reliability_runs.soak.trend import trend

RIGHT = {"0.text": list("abc"), "0.logprobs": [-1.0, -2.0, -3.0], "0.finish": ["stop"]}
GROUPS = {"a:1": "group-a", "b:1": "group-b", "c:1": "group-c"}
TWO_DEATHS = "400: two groups died while they ran this request ({} and {}); it may be the cause"


def verdict(answer, *strikes, error="", **state):
    """Of a request to router-0 that lasted from second 10 to second 20."""
    attempt = Attempt(Request("/", {}), answer, started=10, ended=20, error=error)
    return judge(Sent(0, "router-0", attempt, **state), RIGHT, strikes, GROUPS)[0]


def death(group, began=12, ended=13):
    return Strike("kill_group", f"group-{group}", Effect.GROUP_DIED, began, ended)


def test_only_the_whole_undisturbed_answer_is_right():
    assert verdict(RIGHT) is Verdict.RIGHT
    for change in (
        {"0.text": list("ab")},
        {"0.text": list("abbc")},
        {"0.logprobs": [-1.0, -2.0, -3.0000002]},
        {"0.finish": ["stop", "stop"]},
        {"0.finish": []},
        {"1.text": list("a")},
    ):
        assert verdict(RIGHT | change) is Verdict.WRONG, change


@pytest.mark.parametrize(
    ("ending", "otherwise"),
    [
        ({"is_cancelled": True}, Verdict.CANCELLED),
        ({"has_hung": True}, Verdict.HUNG),
        ({"error": "503: gone"}, Verdict.FAILED),
    ],
)
def test_a_partial_answer_must_be_the_start_of_the_right_one(ending, otherwise):
    assert verdict({"0.text": list("ab")}, **ending) is otherwise
    assert verdict({"0.text": list("ac")}, **ending) is Verdict.WRONG


def test_deaths_excuse_a_failure_only_if_the_router_names_two_that_happened_meanwhile():
    error = TWO_DEATHS.format("a:1", "b:1")
    assert verdict({}, death("a"), death("b"), error=error) is Verdict.TWO_DEATHS
    for other in (
        death("c"),
        death("b", began=1, ended=9),
        death("b", began=21, ended=22),
        Strike("cut_link", "group-b", Effect.NONE, 12, 13),
    ):
        assert verdict({}, death("a"), other, error=error) is Verdict.FAILED, other
    assert verdict({}, death("a"), death("b"), error="503: gone") is Verdict.FAILED


def test_one_death_is_not_counted_twice():
    error = TWO_DEATHS.format("a:1", "a:1")
    assert verdict({}, death("a"), error=error) is Verdict.FAILED
    assert verdict({}, death("a"), death("a", 15, 16), error=error) is Verdict.TWO_DEATHS


@pytest.mark.parametrize(
    ("victim", "effect", "began", "ended", "expected"),
    [
        ("router-0", Effect.ROUTER_DIED, 19, 22, Verdict.LOST_WITH_ROUTER),
        ("router-0", Effect.ROUTER_DIED, 21, 22, Verdict.FAILED),
        ("router-1", Effect.ROUTER_DIED, 19, 22, Verdict.FAILED),
        ("router-0", Effect.NONE, 19, 22, Verdict.FAILED),
        ("router-0", Effect.ROUTER_ISOLATED, 19, 22, Verdict.NO_GROUP),
        ("router-0", Effect.ROUTER_ISOLATED, 12, 19, Verdict.FAILED),
    ],
)
def test_a_router_is_excused_only_while_dead_or_cut_off(victim, effect, began, ended, expected):
    assert verdict({}, Strike("", victim, effect, began, ended), error="503: gone") is expected


def test_a_stopping_router_may_refuse_a_request_but_not_drop_one():
    stop = Strike("stop_router", "router-0", Effect.ROUTER_STOPPED, 12, 22)
    refusal = "503: the router is shutting down"
    assert verdict({}, stop, error=refusal) is Verdict.NOT_ADMITTED
    assert verdict({"0.text": list("a")}, stop, error=refusal) is Verdict.FAILED
    assert verdict({}, stop, error="no connection: reset") is Verdict.FAILED


def test_a_seed_decides_the_plan_and_a_short_one_has_every_kind():
    first, again, other = (plan(seed, len(KINDS), 100, list(KINDS)) for seed in (1, 1, 2))
    assert first == again != other
    assert sorted(each.kind for each in first) == sorted(KINDS)
    assert sum(len(each.requests) for each in first) == 100


def test_a_slow_leak_is_not_flat_but_a_spike_is():
    seconds = range(0, 1200, 15)
    leak = trend("memory_mb", seconds, [50 + second / 360 for second in seconds])
    assert not leak.is_flat
    assert leak.per_hour == pytest.approx(10)
    assert not trend("descriptors", seconds, [12 + second // 200 for second in seconds]).is_flat
    assert trend("descriptors", seconds, [12] * 78 + [40, 12]).is_flat
