import io
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from framelane.media import Augment, ClipDataset, ClipStream
from framelane.media.datasets.clips import ClipSampler
from framelane.media.video.decoder import Decoder
from framelane.wire import InputError
from support.videos import encode_video, jpeg, number_on, numbered, numbered_video

pytestmark = pytest.mark.filterwarnings("ignore:skipped")

SIZE = (32, 64)
# The label of each clip, and the number on its first frame.
CLIPS = {"a": ("jump", 0), "b": ("jump", 40), "c": ("run", 80)}


def pictures(first, count=12):
    return [numbered(first + n, SIZE) for n in range(count)]


def numbers(item):
    return [number_on(frame) for frame in item["frames"]]


@pytest.fixture
def forms(tmp_path, write, write_shard):
    as_video, as_frames = [], []
    for name, (label, first) in CLIPS.items():
        images, video = [jpeg(frame) for frame in pictures(first)], encode_video(pictures(first))
        for n, image in enumerate(images):
            write(f"frames/{label}/{name}/{n}.{'JPG' if n % 2 else 'jpeg'}", image)
        write(f"videos/{label}/{name}.MP4", video)
        as_video.append({"__key__": name, "video.mp4": video, "label.txt": label})
        keyed = {f"{n}.jpg": image for n, image in enumerate(images)}
        as_frames.append({"__key__": f"x/{name}", "json": {"label": label}, **keyed})
    for stray in ("README.md", "jump/cover.jpg", "jump/a/notes.json", "jump/a/._3.jpg", ".git/x/y"):
        write(f"frames/{stray}", "stray")
    write("videos/run/.ipynb_checkpoints/c.mp4", "stray")
    write_shard("shards/s-00.tar", as_video[:2])
    write_shard("shards/s-01.tar", as_video[2:])
    rows = [f"videos/{label}/{name}.MP4 {label}\n" for name, (label, _) in CLIPS.items()]
    return {
        "frames": tmp_path / "frames",
        "videos": tmp_path / "videos",
        "list": write("list.txt", "".join(rows)),
        "folder of shards": tmp_path / "shards",
        "braces": f"{tmp_path}/shards/s-{{00..01}}.tar",
        "glob": f"{tmp_path}/shards/*.tar",
        "shard of frames": write_shard("frames.tar", as_frames),
        "gzipped shard": write_shard("videos.tar.gz", as_video),
    }


@pytest.mark.parametrize("reader", [ClipDataset, ClipStream])
def test_every_form_gives_the_same_labels_and_frames(forms, reader):
    expected = [
        (label, indices, [first + index for index in indices])
        for label, first in CLIPS.values()
        for indices in ([0, 2, 4], [5, 7, 9])
    ]
    for form, source in forms.items():
        clips = reader(source, frames=3, step=2, stride=5, strict=True)
        found = [(clips.classes[i["label"]], i["indices"].tolist(), numbers(i)) for i in clips]
        assert found == expected, form


def test_random_placement_is_seeded_and_changes_with_the_epoch(forms):
    def starts(source, epoch):
        clips = ClipDataset(forms[source], frames=2, step=1, placement="random")
        clips.set_epoch(epoch)
        return [item["indices"][0] for item in clips]

    assert starts("videos", 0) == starts("videos", 0) != starts("videos", 1)


@settings(derandomize=True, deadline=None)
@given(
    st.integers(1, 60),
    st.integers(1, 8),
    st.none() | st.integers(1, 3),
    st.none() | st.integers(1, 9),
    st.sampled_from(["even", "random"]),
)
def test_clips_have_their_length_and_stay_inside(length, frames, step, stride, placement):
    sampler = ClipSampler(frames, step, stride, placement)
    if (step or stride) and length <= (frames - 1) * (step or 1):
        with pytest.raises(InputError, match=f"it has {length} frames"):
            sampler.count(length)
        return
    chance = np.random.default_rng(0)
    clips = [sampler.clip(length, number, chance) for number in range(sampler.count(length))]
    assert len({clip[0] for clip in clips}) == len(clips) > 0
    for clip in clips:
        assert len(clip) == frames
        assert 0 <= clip[0] <= clip[-1] < length
        assert not (step or stride) or set(np.diff(clip)) <= {step or 1}


def test_frame_i_of_a_program_stream_in_a_shard_is_frame_i(write_shard, monkeypatch):
    video = numbered_video(100, codec="mpeg2video", format="mpeg", rate=25, g=12, bf=2)
    clips = ClipDataset(write_shard("s.tar", [{"__key__": "v", "video.mpg": video, "cls": 3}]))
    assert [number_on(clips.frame("s.tar/v", index)) for index in range(100)] == list(range(100))
    with pytest.raises(InputError, match="frames 0 to 99"):
        clips.frame(0, 100)

    decoded, run = [], Decoder.run

    def counted(self, feed):
        for frame in run(self, feed):
            decoded.append(frame)
            yield frame

    monkeypatch.setattr(Decoder, "run", counted)
    assert number_on(clips.frame(0, 93)) == 93
    assert 0 < len(decoded) <= 16


def test_class_numbers_stay_as_they_are_and_classes_fixes_the_order(forms, write_shard):
    sample = {"mp4": encode_video(pictures(0))}
    shard = write_shard("n.tar", [sample | {"__key__": f"k{n}", "cls": n} for n in (10, 2)])
    assert [item["label"] for item in ClipStream(shard, frames=1)] == [10, 2]
    clips = ClipDataset(forms["videos"], frames=1, classes=["sit", "run"])
    assert [item["label"] for item in clips] == [1]
    assert "'jump' is not in classes" in clips.skipped["jump/a.MP4"]
    # ImageNet has two classes called crane.
    clips = ClipDataset(forms["videos"], frames=1, classes=np.array(["sit", "sit", "jump", "run"]))
    assert [item["label"] for item in clips] == [2, 2, 3]


@pytest.mark.parametrize("time_axis", [0, 1])
def test_sidecars_are_cut_scaled_and_moved_with_the_frames(write_shard, time_axis):
    tracks = np.float32([[[t, 8], [-5, 8]] for t in range(12)])
    sample = {
        "__key__": "v",
        "video.mp4": encode_video(pictures(0)),
        "tracks.npy": tracks.swapaxes(0, time_axis),
        "visibility.json": np.ones((12, 2), bool).swapaxes(0, time_axis).tolist(),
        "meta.json": {"camera": 7},
    }
    settings = {"size": (64, 128), "augment": Augment(flip=1), "time_axis": time_axis}
    [item] = ClipStream(write_shard("s.tar", [sample]), frames=2, label_key=None, **settings)
    assert item["frames"].shape == (2, 64, 128, 3)
    moved = [[[128, 16], [138, 16]], [[106, 16], [138, 16]]]
    assert item["tracks"].swapaxes(0, time_axis).tolist() == moved
    assert item["visibility"].swapaxes(0, time_axis).tolist() == [[True, False]] * 2
    assert item["meta"] == {"camera": 7}


def test_sidecars_of_files_lie_beside_them(forms):
    np.save(forms["videos"] / "run/c.boxes.npy", np.arange(48).reshape(12, 4))
    clips = ClipDataset(forms["videos"], frames=1, require=["boxes.npy"])
    assert [item["boxes"].tolist() for item in clips] == [[[24, 25, 26, 27]]]
    assert len(clips.skipped) == 2


@pytest.mark.parametrize("reader", [ClipDataset, ClipStream])
def test_invalid_samples_are_skipped_by_name_or_raise(write_shard, reader):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}]), allow_pickle=True)
    good = {"video.mp4": encode_video(pictures(0)), "cls": 0, "tracks.npy": np.zeros((12, 1, 2))}
    changes = {
        "no frame of the file": {"video.mp4": good["video.mp4"][:500]},
        "is empty": {"video.mp4": b""},
        "no video and no frames": {"video.mp4": None},
        "no label": {"cls": None},
        "required key tracks": {"tracks.npy": None},
        "there are 12 frames": {"tracks.npy": np.zeros((5, 1, 2))},
        "pickle": {"tracks.npy": pickled.getvalue()},
    }
    samples = [
        {k: v for k, v in (good | change | {"__key__": str(n)}).items() if v is not None}
        for n, change in enumerate([*changes.values(), {}])
    ]
    shard = write_shard("s.tar", samples)
    with pytest.warns(RuntimeWarning, match="skipped s.tar/"):
        items = list(clips := reader(shard, frames=2, require=["tracks"]))
    assert [item["name"] for item in items] == ["s.tar/7"]
    assert len(clips.skipped) == len(changes)
    for n, cause in enumerate(changes):
        assert cause in clips.skipped[f"s.tar/{n}"]
    with pytest.raises(InputError, match=r"s\.tar/0: "):
        list(reader(shard, strict=True))


@pytest.mark.parametrize("name", ["s.tar", "s.tar.gz"])
@pytest.mark.parametrize("kept", [0.6, 0.7, 0.8])
def test_a_cut_shard_is_read_as_far_as_it_goes_and_reported(write_shard, name, kept):
    videos = [encode_video(pictures(n * 20)) for n in range(8)]
    shard = write_shard(name, [{"__key__": str(n), "mp4": videos[n], "cls": n} for n in range(8)])
    data = shard.read_bytes()
    shard.write_bytes(data[: int(len(data) * kept) // 128 * 128])
    items = list(clips := ClipStream(shard, frames=1))
    assert 0 < len(items) < 8
    assert [numbers(item) for item in items] == [[n * 20 + 6] for n in range(len(items))]
    [cause] = clips.skipped.values()
    assert "cut or corrupt" in cause


def test_a_stream_holds_nothing_of_the_samples_it_has_passed(write_shard):
    def peak(count):
        sample = {"0.jpg": jpeg(numbered(0, SIZE)), "cls": 0}
        shard = write_shard(f"{count}.tar", (sample | {"__key__": str(n)} for n in range(count)))
        clips = ClipStream(shard)
        tracemalloc.start()
        assert sum(1 for _ in clips) == count
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    few = peak(60)
    assert peak(600) < few + 100_000


def test_mistakes_get_a_message(tmp_path, forms, write):
    for source, given_settings, message in [
        (tmp_path / "absent", {}, "does not exist"),
        (forms["videos"] / "run", {}, "holds no samples"),
        (forms["videos"] / "run/c.MP4", {}, "not a text file"),
        (write("list.xlsx", b"PK\3\4\0\0\0" + b"x" * 99), {}, "save it as CSV"),
        (forms["videos"], {"frames": 8, "step": 2}, "it has 12 frames, but a clip reaches over 15"),
        (forms["videos"], {"stride": 2}, "give frames too"),
        (forms["videos"], {"classes": {"jump": 1, "run": 0}}, "in the order of their numbers"),
        (forms["videos"], {"classes": {"jump", "run"}}, "in the order of their numbers"),
        (forms["videos"], {"frame": 2}, "did you mean frames"),
    ]:
        with pytest.raises(InputError, match=message):
            ClipDataset(source, **given_settings)


def test_the_reader_works_without_torch(forms):
    code = (
        "import sys; sys.modules['torch'] = None\n"
        "from framelane.media import ClipStream\n"
        "print(len(list(ClipStream(sys.argv[1]))))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, forms["list"]]).strip() == b"3"
