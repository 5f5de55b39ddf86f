"""Timing the candidates in each size of chunk, and choosing one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .candidate import Candidate
from .timing import LEAST_GAIN, Stopwatch, is_clearly_faster, speedup

_FIRST_ROUNDS, _FINAL_ROUNDS = 2, 6
# Other requests wait while a chunk runs, so none is made longer than this.
_LONGEST_CHUNK_SECONDS = 1.0
_MOST_ROWS = 256
# No size of chunk makes up for being this much slower than the best.
_MOST_SLOWDOWN = 1.25


def other_chunks(usual: int, seconds: float) -> list[int]:
    """The sizes of chunk to try besides the `usual` one, if one input takes `seconds`."""
    fitting = (n for n in (4 * usual, 2 * usual) if n * seconds <= _LONGEST_CHUNK_SECONDS)
    return sorted({max(1, usual // 4), min(next(fitting, usual), _MOST_ROWS)} - {usual})


def choose(
    candidates: list[Candidate], chunks: Sequence[int], stopwatch: Stopwatch
) -> tuple[Candidate, list[Candidate]]:
    """The candidate to keep, and all that were tried. The first of `candidates` is the untuned one.

    The best of many short timings is partly the luckiest. So the best in each precision are timed
    anew, and each must clearly beat the more exact ones, which come before it in `candidates`.
    """
    untuned = candidates[0]

    def race(others: Sequence[Candidate], rounds: int) -> None:
        entrants = list(dict.fromkeys([untuned, *others]))
        stopwatch.take_turns(entrants, rounds)
        for each in entrants:
            each.speedup = speedup(each.times, untuned.times)

    def best(among: Sequence[Candidate]) -> list[Candidate]:
        return sorted((each for each in among if not each.refusal), key=_merit)[-1:]

    race([each for each in candidates if each.runtime], 1 if chunks else _FIRST_ROUNDS)
    [leader] = best([each for each in candidates if not _gains_only_on_easy_footage(each)])
    least = (leader.speedup or 0) / _MOST_SLOWDOWN
    shortlist = [each for each in candidates if not each.refusal and (each.speedup or 0) >= least]
    resized = {
        each: [replace(each, tuning=replace(each.tuning, chunk=chunk)) for chunk in chunks]
        for each in shortlist
    }
    tried = [row for each in candidates for row in (each, *resized.get(each, ()))]
    if chunks:
        race([row for each in shortlist for row in (each, *resized[each])], _FIRST_ROUNDS)
    finalists = [
        each
        for form in dict.fromkeys(map(_form, candidates))
        for each in best([each for each in tried[1:] if _form(each) == form])
        if (each.speedup or 0) > LEAST_GAIN
    ]
    chosen = untuned
    if finalists:
        race(finalists, _FINAL_ROUNDS)
    for each in tried:
        if not each.refusal and _gains_only_on_easy_footage(each):
            each.refusal = "it would be slower on footage with more close calls"
    for each in finalists:
        if not each.refusal and is_clearly_faster(each.times, chosen.times):
            chosen = each
    return chosen, tried


def _form(candidate: Candidate) -> tuple[int | None, str]:
    """The settings that move its answers."""
    return candidate.tuning.stride, candidate.tuning.precision


def _gains_only_on_easy_footage(candidate: Candidate) -> bool:
    """A run in fp32 costs 1 here, and other footage may need more of them than this did."""
    gain = candidate.speedup or 0
    return gain > LEAST_GAIN and 1 / gain + candidate.most_repeated - candidate.repeated > 1


def _merit(candidate: Candidate) -> float:
    """Its speed, less what another size of chunk must gain to be worth having."""
    return (candidate.speedup or 0) / (LEAST_GAIN if candidate.tuning.chunk else 1)
