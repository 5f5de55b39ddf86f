"""A run that was cut off anywhere carries on to the file of one whole run."""

import json
from contextlib import closing

import numpy as np
import pytest

from framelane.client import Client
from framelane.client.outputs.stored import read_csv
from framelane.client.outputs.writers import COLUMNS, CSV_HEADER, csv_rows
from framelane.wire import Box, FrameBatch, InputError, Result
from support.cameras import Gate
from support.server import framelane
from support.videos import encode_video, png

SCENE = {"lines": {"gate": [0.5, 0, 0.5, 1]}, "zones": {"right": [0.6, 0, 1, 0, 1, 1, 0.6, 1]}}


@pytest.fixture
def run(client):
    def run(model, sources, out, stop_after=None, **options):
        with (
            client.stream(model, sources, **options) as stream,
            closing(stream.open_results(out, resume=True)) as saved,
        ):
            for result in stream:
                saved.write(result)
                if result.index == stop_after:
                    stream.stop()
        return stream.summary()["sources"]

    return run


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_ids_events_and_counts_go_on_from_any_cut(run, crossing, tmp_path, name):
    out, sources = tmp_path / name, {"=a": crossing, "b": crossing}
    expected = run("bright_box", sources, out, every=2, **SCENE)
    whole = out.read_bytes()

    def lines(data):
        return [[x for x in data.splitlines() if key in x] for key in (b'=a"', b'"b"', b'"x1"')]

    for size in (9, len(whole) // 3, whole.index(b"\n", len(whole) * 3 // 4) + 1, len(whole)):
        out.write_bytes(whole[:size])
        found = run("bright_box", sources, out, every=2, **SCENE)
        assert (lines(out.read_bytes()), out.stat().st_size) == (lines(whole), len(whole))
        for source, counts in found.items():
            assert counts["summary"] == expected[source]["summary"]
            assert counts["answered"] + counts.get("resumed", 0) == 20
    assert counts["answered"] == 1


def test_a_visit_that_a_stop_closed_is_open_again(run, tmp_path):
    (folder := tmp_path / "frames").mkdir()
    for n in range(150):
        frame = np.zeros((64, 64 * (1 + (n > 2)), 3), np.uint8)
        frame[20:40, -frame.shape[1] // 4 :] = 255
        (folder / f"{n}.png").write_bytes(png(frame))
    whole, out = tmp_path / "whole", tmp_path / "out"
    expected = run("bright_box", folder, whole, **SCENE)[str(folder)]["summary"]
    assert run("bright_box", folder, out, stop_after=4, **SCENE)[str(folder)]["answered"] < 150
    assert b"leave" in out.read_bytes()
    assert run("bright_box", folder, out, **SCENE)[str(folder)]["summary"] == expected
    assert out.read_bytes() == whole.read_bytes()


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("colours", {"indices": [9, 2, 30, 4, 5], "passthrough": True}),
        ("colours", {"only_changes": True, "every": 4, "segments": True}),
        ("motion", {"window": 4, "hop": 3, "every": 2, "segments": True}),
    ],
)
def test_results_of_several_rows_and_clips_carry_on(run, video, tmp_path, model, options):
    out = tmp_path / "out.csv"
    expected, whole = run(model, video, out, **options), out.read_bytes()
    out.write_bytes(b"".join(whole.splitlines(keepends=True)[:8]))
    found = run(model, video, out, **options)[str(video)]
    assert (out.read_bytes(), found.get("summary")) == (whole, expected[str(video)].get("summary"))
    assert found["resumed"] > 1


def test_frames_are_compressed_as_in_one_whole_run(server, tmp_path):
    frames = np.full((20, 64, 64, 3), 90, np.uint8)
    # This one is too large as WebP, so the next few go as JPEGs.
    frames[2] = np.random.default_rng(0).integers(0, 256, (64, 64, 3))
    (video := tmp_path / "a.mp4").write_bytes(encode_video(frames, crf=1))
    out, sent = tmp_path / "out", []
    for _ in range(2):
        with (
            Gate(server.url) as gate,
            Client(gate.url).stream("bright_box", video, compress=True) as stream,
            closing(stream.open_results(out, resume=True)) as saved,
        ):
            for result in stream:
                saved.write(result)
        batches = map(FrameBatch.from_bytes, gate.bodies)
        sent.append({n: f for b in batches for n, f in zip(b.indices, b.frames, strict=True)})
        out.write_bytes(b"".join(out.read_bytes().splitlines(keepends=True)[:7]))
    assert [sent[0][n].startswith(b"RIFF") for n in (1, 6, 17)] == [True, False, True]
    assert sent[1] == {n: sent[0][n] for n in range(6, 20)}


def test_a_csv_cut_inside_a_label_keeps_the_results_before_it(tmp_path):
    boxes = [Box("=two\nlines", 0.5, (1, 2, 3, 4), id=3)]
    rows = "".join(csv_rows(Result(source="a", index=index, boxes=boxes)) for index in range(2))
    (out := tmp_path / "out.csv").write_bytes((CSV_HEADER + rows).encode().rpartition(b"lines")[0])
    with out.open("rb") as file:
        assert [(r.index, r.boxes) for r, *_ in read_csv(file, ["a"])] == [(0, boxes)]


def test_what_does_not_fit_the_file_is_refused_and_changes_nothing(run, crossing, video, tmp_path):
    out = tmp_path / "out.jsonl"
    run("bright_box", {"a": crossing}, out, every=10)
    before = out.read_bytes()

    def refused(message, sources=None, model="bright_box", **options):
        with pytest.raises(InputError, match=message):
            run(model, sources or {"a": crossing}, out, **({"every": 10} | options))
        assert out.read_bytes() == before

    refused("its option threshold was not given, and is 0.7", threshold=0.7)
    refused("model was 'bright_box', and is 'colours'", model="colours")
    refused("a has changed since", {"a": video})
    refused("results for a, which is not a source", {"b": crossing})
    refused("for files and folders", {"a": crossing, "b": "rtsp://127.0.0.1/live"})
    (tmp_path / ".out.jsonl.run").unlink()
    refused("other frames of a than are chosen", every=5)
    refused("its ids for a are not those", track=True)
    out.write_bytes(before := b"my notes\n" + before)
    refused("line 1 is not a result")


def test_the_command_carries_on_in_a_csv_of_the_first_release(server, video, tmp_path):
    head = ",".join(f'"{name}"' for name in COLUMNS[:13])
    rows = [f'"{video}",{n},{n / 20},"","","red",0.9,"","","","","",""' for n in (0, 15)]
    (tmp_path / "r.csv").write_text("\r\n".join([head, *rows, '"half a li']))
    words = ["--url", server.url, "--every", 15, "--top-k", 1, "--out", "r.csv", "--summary", "s"]
    done = framelane("stream", "colours", video, *words, "--resume", cwd=tmp_path)
    assert "3 answered + 0 failed + 0 dropped, after 1 result" in done.stderr
    lines = (tmp_path / "r.csv").read_text().splitlines()
    assert [line.split(",")[1] for line in lines] == ['"index"', "0", "15", "30", "45"]
    assert json.loads((tmp_path / "s").read_text())["sources"][str(video)]["resumed"] == 1
