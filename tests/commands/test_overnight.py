"""`predict --out`: a reply file for each video, in a run that can be killed and taken up again."""

import json
import os
import subprocess

import pytest

from framelane.client import Client, ServerError
from framelane.client.jobs.ledger import open_ledger
from framelane.client.jobs.overnight import OvernightJob
from framelane.client.jobs.runner import JobModel
from framelane.media.discovery import find_videos
from framelane.wire import InputError, Options
from support.pictures import encode, plain, tops
from support.server import FRAMELANE, framelane, free_ports
from support.spies import spied
from support.videos import encode_video


def video(channel):
    return encode_video([plain(channel)] * 20)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def videos(tmp_path):
    folder = tmp_path / "videos"
    (folder / "day 2").mkdir(parents=True)
    (folder / "a.mp4").write_bytes(video(0))
    (folder / "broken.mp4").write_bytes(video(0)[:60])
    (folder / "day 2" / "Зал.MOV").write_bytes(video(1))
    (folder / "notes.txt").write_text("not a video")
    (folder / "._a.mp4").write_bytes(b"\0\5\x16\7")
    return folder


@pytest.fixture
def run(server, videos, tmp_path):
    """Runs the job in this process, and returns the names of the videos that were sent."""

    def run(url=server.url, described=(), **options):
        sent = []

        def predict(name, video, **given):
            sent.append(video.name)
            with Client(url) as client:
                return client.predict(name, video, **given)

        with Client(server.url) as client, open_ledger(tmp_path / "out") as ledger:
            client = spied(client, **dict(described))
            client.predict = predict
            model = JobModel(client, "colours")
            job = OvernightJob(model, Options.parse(options), ledger)
            run.outcomes = dict(job.run(find_videos([videos], print)))
        return sent

    return run


def test_killed_and_run_again_gives_the_files_of_one_whole_run(server, videos, tmp_path):
    for number in range(24):
        os.link(videos / "a.mp4", videos / f"clip{number}.mp4")
    words = ["predict", "colours", videos, "--url", server.url, "--segments", "--out"]
    whole = framelane(*words, tmp_path / "whole")
    assert whole.returncode == 1
    assert whole.stdout.startswith("26 answered, 0 unchanged, 1 failed")
    assert "broken.mp4: failed: damaged" in whole.stderr
    assert "notes.txt" in whole.stderr
    files = contents(tmp_path / "whole")
    assert len(files) == 27 + len([".framelane-job", ".framelane-job.lock"])
    assert json.loads(files["broken.mp4.json"])["error"]["code"] == "damaged"
    assert tops(json.loads(files["day 2/Зал.MOV.json"])) == ["green", "green"]
    with Client(server.url) as client:
        reply = client.predict("colours", videos / "a.mp4", segments=True)
    assert json.loads(files["a.mp4.json"]) == reply.to_dict()

    out = tmp_path / "killed"
    for place in (b"[3/27]", b"[9/27]"):
        with subprocess.Popen([FRAMELANE, *map(str, words), out], stderr=subprocess.PIPE) as job:
            next((line for line in job.stderr if line.startswith(place)), None)
            job.kill()
        assert all(files[name] == data for name, data in contents(out).items() if ".json" in name)
    # What a kill leaves at the worst moments: a draft, half a line, and a reply with no line.
    (out / ".framelane-0123456789ab").write_bytes(b'{"model":')
    ledger = (out / ".framelane-job").read_bytes()
    (out / ".framelane-job").write_bytes(ledger.rstrip()[:-40])
    again = json.loads(framelane(*words, out, "--json").stdout)
    assert "a.mp4" in again["unchanged"]
    assert list(again["failed"]) == ["broken.mp4"]
    assert contents(out) == files


def test_a_second_run_does_only_what_is_new_or_changed(run, videos, tmp_path):
    everything = ["a.mp4", "broken.mp4", "Зал.MOV"]
    assert run() == everything
    assert run() == []
    assert run.outcomes["broken.mp4"].code == "damaged"
    os.utime(videos / "a.mp4", (1, 1))
    assert run() == []
    (videos / "a.mp4").write_bytes(video(2))
    (videos / "broken.mp4").write_bytes(video(1))
    (videos / "new").write_bytes(video(0))
    (tmp_path / "out" / "day 2" / "Зал.MOV.json").write_text("")
    assert run() == [*everything, "new"]
    files = contents(tmp_path / "out")
    assert [name for name in files if name.endswith(".old")] == ["a.mp4.json.old"]
    assert tops(json.loads(files["a.mp4.json"])) == ["blue", "blue"]
    assert len(run(top_k=1)) == 4
    assert run(top_k=1, described={"build": "another", "packed": "later"}) == []


def test_a_new_fact_of_describe_leaves_a_stored_digest_as_it_was(server):
    with Client(server.url) as client:
        grown = JobModel(spied(client, newer_fact=1), "colours")
        assert grown.without_identity() == JobModel(client, "colours").without_identity()


def test_a_lost_server_or_a_wrong_option_stops_the_job_and_changes_nothing(run, tmp_path):
    run()
    before = contents(tmp_path / "out")
    with pytest.raises(ServerError, match="cannot reach"):
        run(url=f"http://127.0.0.1:{free_ports()}", fps=2)
    with pytest.raises(InputError, match="track is for a detector"):
        run(track=True)
    assert contents(tmp_path / "out") == before
    assert run() == []


def test_a_video_too_short_for_an_option_fails_alone(run, videos):
    (videos / "long.mp4").write_bytes(encode_video([plain(2)] * 40))
    run(times=[3])
    assert run.outcomes["a.mp4"].code == "bad_option"
    assert run.outcomes["long.mp4"].results[0].index == 30


def test_media_is_never_written_over_and_a_folder_has_one_job(run, videos, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "a.mp4.json").write_bytes(video(2))
    assert run() == ["broken.mp4", "Зал.MOV"]
    assert "never written over" in run.outcomes["a.mp4"].message
    assert (tmp_path / "out" / "a.mp4.json").read_bytes() == video(2)
    with open_ledger(tmp_path / "out"), pytest.raises(InputError, match="another job"):
        run()
    with pytest.raises(InputError, match="not a folder"), open_ledger(videos / "a.mp4"):
        pass


def test_each_video_has_a_name_of_its_own(videos, tmp_path):
    (videos / "day 2" / "back").symlink_to(videos)
    (videos / "a.mp4.json").write_text("{}")
    (tmp_path / "a.mp4").write_bytes(video(1))
    warnings = []
    found = find_videos([videos, tmp_path / "a.mp4"], warnings.append, outputs=videos)
    assert list(found) == ["videos/a.mp4", "videos/broken.mp4", "videos/day 2/Зал.MOV", "a.mp4"]
    assert ["left out 1 of 5" in warning.message for warning in warnings] == [True]
    with pytest.raises(InputError, match="would both be called"):
        find_videos([videos / "a.mp4", tmp_path / "a.mp4"], print)
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "1.jpg").write_bytes(encode(plain(0)))
    with pytest.raises(InputError, match="no video in"):
        find_videos([tmp_path / "photos"], print)
