"""Choosing, planning and timing, as pure functions over numbers."""

import math
from fractions import Fraction
from itertools import accumulate, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from framelane.media.sampling import Timeline, choose, evenly
from framelane.media.video.bitstream import Picture
from framelane.media.video.clock import frame_times
from framelane.media.video.plan import Record, display_order, plan_runs
from framelane.wire import InputError, Options

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=80)
hundredths = st.integers(0, 300).map(lambda count: count / 100)


@st.composite
def timelines(draw):
    lengths = draw(st.lists(st.integers(1, 30), min_size=1, max_size=30))
    *times, duration = (count / 100 for count in accumulate(lengths, initial=0))
    keys = draw(st.sets(st.integers(0, len(times) - 1), min_size=1))
    return Timeline(
        indices=range(len(times)), keyframes=sorted(keys), times=times, duration=duration
    )


def chosen(timeline, **options):
    try:
        return choose(timeline, Options.parse(options))
    except InputError as error:
        if error.code != "no_frames":
            raise
        return []


def showing(timeline, time):
    return max(n for n, shown in enumerate(timeline.times) if Fraction(str(shown)) <= time)


@seeded
@given(st.integers(1, 5000), st.integers(1, 200))
def test_even_steps(count, wanted):
    steps = evenly(count, wanted)
    assert steps == sorted(set(steps))
    assert len(steps) == min(count, wanted)
    if wanted == 1:
        assert steps == [count // 2]
    else:
        assert (steps[0], steps[-1]) == (0, count - 1)
        gaps = [b - a for a, b in pairwise(steps)] or [0]
        assert max(gaps) - min(gaps) <= 2


@seeded
@given(timelines(), hundredths, st.integers(1, 300), st.integers(1, 9))
def test_the_choice_is_made_inside_the_range(timeline, start, length, step):
    end = round(start + length / 100, 2)
    inside = [n for n, time in enumerate(timeline.times) if start <= time < end]
    assert chosen(timeline, start=start, end=end, every=step) == inside[::step]
    spread = [inside[n] for n in evenly(len(inside), step)]
    assert chosen(timeline, start=start, end=end, frames=step) == spread


@seeded
@given(timelines(), hundredths, st.sampled_from([0.5, 1, 3, 7.5, 10, 25, 100]))
def test_fps_takes_the_frame_showing_at_each_tick(timeline, start, fps):
    first, step = Fraction(str(start)), 1 / Fraction(str(fps))
    count = math.ceil((Fraction(str(timeline.duration)) - first) / step)
    expected = sorted({showing(timeline, first + tick * step) for tick in range(count)})
    assert chosen(timeline, start=start, fps=fps) == expected


@seeded
@given(timelines(), st.lists(hundredths, min_size=1))
def test_times_are_answered_in_their_order_or_refused(timeline, times):
    if max(times) > timeline.duration:
        with pytest.raises(InputError, match="times has"):
            chosen(timeline, times=times)
    else:
        assert chosen(timeline, times=times) == [showing(timeline, Fraction(str(t))) for t in times]


@seeded
@given(timelines(), st.integers(1, 8))
def test_each_choice_moves_to_a_nearest_keyframe(timeline, frames):
    keys = chosen(timeline, frames=frames, keyframes=True)
    assert set(keys) <= set(timeline.keyframes)
    assert keys == sorted(set(keys))
    assert len(keys) <= frames
    for position in chosen(timeline, frames=frames):
        away = [abs(time - timeline.times[position]) for time in timeline.times]
        best = min(away[key] for key in timeline.keyframes)
        assert min(away[key] for key in keys) == pytest.approx(best)


@st.composite
def streams(draw):
    """Packets as an encoder writes them: each anchor, then the B-frames shown before it."""
    records = []
    for leading, key in [(0, True), *draw(st.lists(st.tuples(st.integers(0, 3), st.booleans())))]:
        first = len(records)
        for place in [first + leading, *draw(st.permutations(range(first, first + leading)))]:
            entry = key and len(records) == first
            records.append(Record(place, None, 1, 1, entry, entry=entry, picture=Picture(place)))
    return records


@seeded
@given(streams(), st.data())
def test_runs_hold_all_that_the_wanted_frames_lean_on(records, data):
    order = display_order(records)
    assert [records[number].pts for number in order] == list(range(len(records)))
    rank = {number: place for place, number in enumerate(order)}
    entries = [number for number, record in enumerate(records) if record.entry]
    wanted = sorted(data.draw(st.sets(st.sampled_from(order), min_size=1)), key=rank.get)
    runs = plan_runs(rank, entries, wanted)
    for planned in (runs, plan_runs(rank, entries, wanted, join=True)):
        assert [number for run in planned for number in run.wanted] == wanted
        assert all(earlier.last < later.first for earlier, later in pairwise(planned))
    for run in runs:
        needed = [max(key for key in entries if rank[key] <= rank[n]) for n in run.wanted]
        assert (run.first, run.last) == (min(needed), max(run.wanted))


@seeded
@given(streams())
def test_stamps_that_contradict_the_bitstream_give_no_plan(records):
    reordered = any(a.pts > b.pts for a, b in pairwise(records))
    for number, record in enumerate(records):
        record.pts = number
    assert (display_order(records) is None) == reordered


@seeded
@given(st.lists(st.none() | st.integers(-(10**6), 10**6), min_size=1), st.integers(1, 5000))
def test_any_stamps_become_rising_times(stamps, step):
    times, guessed = frame_times(stamps, step)
    assert len(times) == len(stamps)
    assert all(a < b for a, b in pairwise(times))
    if not guessed:
        assert all(stamp in (None, time) for stamp, time in zip(stamps, times, strict=True))


@seeded
@given(st.lists(st.booleans(), min_size=1).filter(any), st.integers(1, 5000))
def test_gaps_in_a_steady_clock_are_filled_exactly(stamped, step):
    stamps = [777 + place * step if has else None for place, has in enumerate(stamped)]
    times, guessed = frame_times(stamps, step)
    assert times == pytest.approx([777 + place * step for place in range(len(stamps))])
    assert not guessed
