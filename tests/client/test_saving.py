"""The rule for output files, with no server."""

import os
import resource
import tempfile
from contextlib import closing

import pytest
from PIL import Image

from framelane.common.output_files import OutputFiles
from framelane.common.terminal import printable
from framelane.drawing.timeline import draw_timeline
from framelane.wire import InputError, Label, Prediction, Result, Source
from support.pictures import encode, plain
from support.plots import plot_timeline


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_nothing_changes_until_there_is_something_to_write(tmp_path):
    path = tmp_path / "out"
    path.write_text("first")
    path.chmod(0o640)
    OutputFiles().add(path, "out").close()
    assert contents(tmp_path) == {"out": b"first"}
    with closing(OutputFiles().add(path, "out")) as file:
        for piece in ("sec", "ond"):
            file.append(piece)
    assert contents(tmp_path) == {"out": b"second", "out.old": b"first"}
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("history", "older"), [(True, {"out.old.1": b"a", "out.old.2": b"b"}), (False, {})]
)
def test_reruns_keep_the_earlier_files(tmp_path, history, older):
    for data in (b"a", b"b", b"c", b"c", b"d"):
        OutputFiles().add(tmp_path / "out", "out", is_own=bool, history=history).write(data)
    assert contents(tmp_path) == {"out": b"d", "out.old": b"c"} | older


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_links_hide_no_source_no_output_and_no_media(tmp_path, video, link):
    text, movie = tmp_path / "list.txt", tmp_path / "movie"
    text.write_text("a.mp4 cat")
    movie.write_bytes(video.read_bytes())
    link(text, tmp_path / "a")
    link(movie, tmp_path / "results.jsonl")
    with pytest.raises(InputError, match="is a source"):
        OutputFiles([text]).add(tmp_path / "a", "out")
    with pytest.raises(InputError, match="holds media"):
        OutputFiles().add(tmp_path / "results.jsonl", "out")
    outputs = OutputFiles()
    outputs.add(text, "first")
    with pytest.raises(InputError, match="same file as first"):
        outputs.add(tmp_path / "a", "second")


def test_no_kind_of_media_is_written_over(request):
    folder = request.config.rootpath / "tests" / "awkward"
    for path in folder.iterdir():
        if path.is_file() and path.suffix not in (".json", ".txt", ".md", ".py"):
            with pytest.raises(InputError, match="holds media"):
                OutputFiles().add(path, "out")


def test_a_link_is_written_through_and_an_empty_file_in_place(tmp_path):
    (tmp_path / "real").write_text("old", "utf-16")  # as a spreadsheet may save it
    (tmp_path / "link").symlink_to("real")
    OutputFiles().add(tmp_path / "link", "out").write(b"new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_text() == "new"
    assert (tmp_path / "real.old").read_text("utf-16") == "old"
    with tempfile.NamedTemporaryFile(dir=tmp_path) as held:
        OutputFiles().add(held.name, "out").write(b"new")
        assert held.read() == b"new"


def test_pipes_and_devices_are_written_to(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    outputs = OutputFiles()
    for path in (tmp_path / "pipe", os.devnull, os.devnull):
        outputs.add(path, "out").write(b"data")
    assert os.read(reader, 10) == b"data"
    os.close(reader)


def test_a_disk_error_names_the_output_and_leaves_the_earlier_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"missing/out'"):
        OutputFiles().add(tmp_path / "missing" / "out", "out")
    with pytest.raises(InputError, match="is a folder"):
        OutputFiles().add(tmp_path, "out")
    (tmp_path / "out").write_text("first")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(OSError, match="too large") as caught:
            OutputFiles().add(tmp_path / "out", "out").write(bytes(2**21))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.filename == str(tmp_path / "out")
    assert contents(tmp_path) == {"out": b"first"}


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp"])
def test_a_plot_replaces_a_plot_but_not_a_photo(tmp_path, suffix):
    results = [Result(index=0, labels=[Label("a", 0.9)])]
    prediction = Prediction(model="m", source=Source(kind="images", frames=1), results=results)
    for _ in range(2):
        plot_timeline(prediction, tmp_path / f"plot{suffix}")
    assert set(contents(tmp_path)) == {f"plot{suffix}", f"plot{suffix}.old"}
    Image.fromarray(draw_timeline(prediction)).save(tmp_path / f"unmarked{suffix}")
    plot_timeline(prediction, tmp_path / f"unmarked{suffix}")
    (tmp_path / f"photo{suffix}").write_bytes(encode(plain(0)))
    with pytest.raises(InputError, match="holds media"):
        plot_timeline(prediction, tmp_path / f"photo{suffix}")


def test_control_codes_are_spelled_out_and_letters_are_not():
    assert printable("a\x1b[2J\x9b\r\n\u202e\udc9b") == r"a\x1b[2J\x9b\r\n\u202e\udc9b"
    assert printable("né 猫\u3000می\u200cرود\tC:\\x") == "né 猫\u3000می\u200cرود\tC:\\x"
