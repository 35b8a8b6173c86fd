"""Judges each request by an undisturbed answer, and by what was done to the cluster meanwhile."""

import enum
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tools.reliability_runs.client import Answer, Attempt

_ADDRESS = re.compile(r"[\w.]+:\d+")
_TWO_DEATHS = re.compile(r"two groups died .*\((\S+) and (\S+)\)")


@dataclass
class Sent:
    number: int
    router: str
    attempt: Attempt
    is_cancelled: bool = False
    has_hung: bool = False


class Effect(enum.Enum):
    """The only things that a fault can do which excuse a failure."""

    NONE = enum.auto()
    GROUP_DIED = enum.auto()
    ROUTER_DIED = enum.auto()
    ROUTER_STOPPED = enum.auto()
    ROUTER_ISOLATED = enum.auto()


@dataclass
class Strike:
    kind: str
    victim: str = ""
    effect: Effect = Effect.NONE
    # From the fault until the victim serves again.
    began: float = 0
    ended: float = math.inf
    # Requests that were open on the victim.
    touched: int = 0


class Verdict(enum.Enum):
    RIGHT = "right"
    CANCELLED = "cancelled"
    LOST_WITH_ROUTER = "lost_with_their_router"
    NOT_ADMITTED = "refused_by_a_stopping_router"
    NO_GROUP = "failed_with_no_group_in_reach"
    TWO_DEATHS = "failed_after_two_groups_died"
    WRONG = "wrong"
    HUNG = "hung"
    FAILED = "failed_with_a_group_in_reach"


BROKEN = (Verdict.WRONG, Verdict.HUNG, Verdict.FAILED)


def difference(answer: Answer, right: Answer, is_whole: bool) -> str:
    """Empty if the answer is the right one or, unless it is whole, a start of that."""
    for name in sorted({*answer, *right}):
        given, expected = answer.get(name, []), right.get(name, [])
        if given != (expected if is_whole else expected[: len(given)]):
            pairs = enumerate(zip(given, expected, strict=False))
            at = next((i for i, (a, b) in pairs if a != b), min(len(given), len(expected)))
            return f"{name} has {given[at : at + 4]} from item {at}, not {expected[at : at + 4]}"
    return ""


def judge(
    sent: Sent, right: Answer, strikes: Sequence[Strike], groups: Mapping[str, str]
) -> tuple[Verdict, str]:
    """Gives the evidence too. `groups` has a group's name for each address that routers use."""
    attempt = sent.attempt
    is_whole = not (attempt.error or sent.is_cancelled or sent.has_hung)
    if wrong := difference(attempt.answer, right, is_whole):
        return Verdict.WRONG, wrong
    if is_whole:
        return Verdict.RIGHT, ""
    if attempt.error:
        evidence = _ADDRESS.sub(lambda found: groups.get(found[0], found[0]), attempt.error)
        return _judge_failure(sent, evidence, strikes), evidence
    return (Verdict.CANCELLED, "") if sent.is_cancelled else (Verdict.HUNG, "it never ended")


def _judge_failure(sent: Sent, error: str, strikes: Sequence[Strike]) -> Verdict:
    attempt = sent.attempt
    meanwhile = [s for s in strikes if s.began <= attempt.ended and attempt.started <= s.ended]
    if named := _TWO_DEATHS.search(error):
        deaths = [strike.victim for strike in meanwhile if strike.effect is Effect.GROUP_DIED]
        blamed = named.groups()
        is_true = all(blamed.count(group) <= deaths.count(group) for group in blamed)
        return Verdict.TWO_DEATHS if is_true else Verdict.FAILED
    effects = {strike.effect: strike for strike in meanwhile if strike.victim == sent.router}
    if Effect.ROUTER_DIED in effects:
        return Verdict.LOST_WITH_ROUTER
    is_refusal = "the router is shutting down" in error and not attempt.answer
    if Effect.ROUTER_STOPPED in effects and is_refusal:
        return Verdict.NOT_ADMITTED
    if (isolation := effects.get(Effect.ROUTER_ISOLATED)) and attempt.ended <= isolation.ended:
        return Verdict.NO_GROUP
    # At all other times, the schedule leaves each router a group that nothing has struck.
    return Verdict.FAILED
