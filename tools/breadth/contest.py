"""A contest between ways of doing one job, and how each way is measured."""

import ctypes
import re
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

OURS = "covshift_nb"
# A contender is called again until this many seconds have passed, and its best time counts.
SECONDS, MOST_CALLS = 0.5, 200
# Past this, a first call's imports and cold caches no longer matter, and it is the only call.
LONG_CALL = 3.0


class Measured(NamedTuple):
    """What a contender that runs in another process returns in place of its bare result."""

    result: Any
    seconds: float
    peak_mib: float


@dataclass
class Contest:
    """Our call and the others', on inputs that are already built.

    `error` maps a call's result to a number, lower being better, and `measure` names it. `tie` is
    how much larger an error may be and still count as equal. `goal` is the speed-up aimed at, and
    is None when the others are no rivals but a stated baseline.
    """

    ours: Callable[[], Any]
    others: dict[str, Callable[[], Any]] = field(default_factory=dict)
    error: Callable[[Any], float] | None = None
    measure: str = ""
    tie: float = 0.0
    goal: float | None = 2.0


class Case(NamedTuple):
    area: str
    job: str
    input: str
    build: Callable[[], Contest]


CASES: list[Case] = []


def register(area: str, job: str, inputs: dict[str, tuple[Any, ...]]) -> Callable[..., Any]:
    """Register a function that builds a contest, once for each named tuple of its arguments."""

    def add(build: Callable[..., Contest]) -> Callable[..., Contest]:
        for name, arguments in inputs.items():
            CASES.append(Case(area, job, name, lambda arguments=arguments: build(*arguments)))
        return build

    return add


def _resident_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _once(call: Callable[[], Any], watch_memory: bool) -> Measured:
    if watch_memory:
        # Freed pages that the allocator kept would hide the call's needs. Linux with glibc only.
        ctypes.CDLL("libc.so.6").malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    before = _resident_mib("VmRSS") if watch_memory else 0.0
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    if isinstance(result, Measured):
        return result
    return Measured(result, seconds, _resident_mib("VmHWM") - before if watch_memory else 0.0)


def measure(call: Callable[[], Any]) -> Measured:
    """The best time of a burst of calls, and the most resident memory that one call added."""
    # The last contender's worker threads spin for a moment after it returns.
    time.sleep(0.1)
    first = _once(call, watch_memory=True)
    if first.seconds > LONG_CALL:
        return first
    deadline = time.perf_counter() + SECONDS
    second = _once(call, watch_memory=True)
    times = [first.seconds, second.seconds]
    while time.perf_counter() < deadline and len(times) < MOST_CALLS:
        times.append(_once(call, watch_memory=False).seconds)
    return second._replace(seconds=min(times))


def run(case: Case) -> Iterator[dict[str, Any]]:
    """One record for each contender, ours first."""
    with warnings.catch_warnings(action="ignore"):
        contest = case.build()
        for name, call in {OURS: contest.ours, **contest.others}.items():
            result, seconds, peak_mib = measure(call)
            yield {
                "area": case.area,
                "job": case.job,
                "input": case.input,
                "contender": name,
                "seconds": seconds,
                "peak_mib": round(peak_mib, 1),
                "error": float(contest.error(result)) if contest.error else 0.0,
                "measure": contest.measure,
                "tie": contest.tie,
                "goal": contest.goal,
            }
