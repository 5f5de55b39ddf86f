"""A model in this process."""

import asyncio
import gc
import logging
import signal
import sys
import tempfile
import threading
import types
import weakref
import zipfile
from concurrent.futures import ThreadPoolExecutor

import cv2
import pytest
import torch
from PIL import Image

from framelane.client import Client, ServerError
from framelane.local import LocalModel
from framelane.wire import InputError
from support.cameras import wait_for
from support.curl import curl
from support.detectors import NAMES, STAND_INS
from support.pictures import plain, spot
from support.videos import encode_video

BOX = (40, 30, 120, 90)
HANDLER = """
import threading
from framelane.handlers import Handler

class Own(Handler):
    def postprocess(self, output, sample):
        if sample.index == 2:
            raise KeyError("my own mistake")
        if sample.index == 1 and (hook := getattr(threading, "test_hook", None)):
            hook()
        return super().postprocess(output, sample) | {"by": NAME}
"""


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The temporary folder, which is also the working one."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def with_handler(store, tmp_path):
    def with_handler(name):
        (path := tmp_path / f"{name}.mar").write_bytes((store / "colours.mar").read_bytes())
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("custom_handler.py", HANDLER.replace("NAME", repr(name)))
        return path

    return with_handler


def process_state():
    return (
        (sys.stdout, sys.stderr, sys.path[:], sys.modules.get("custom_handler")),
        (torch.get_num_threads(), cv2.getNumThreads(), torch.is_grad_enabled()),
        torch.get_rng_state().tolist(),
        [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        (logging.root.level, logging.root.handlers[:]),
    )


def test_it_gives_the_answers_that_curl_gets(server, store, tmp_path):
    moving = [spot((10 + 8 * n, 90, 70 + 8 * n, 150)) for n in range(30)]
    (video := tmp_path / "road.mp4").write_bytes(encode_video(moving, rate=10))
    url = f"{server.url}/predictions/bright_box?lines=gate:0.5,0,0.5,1"
    with LocalModel(store / "bright_box.mar") as model, Client(server.url) as client:
        prediction = model.predict(video, lines={"gate": [0.5, 0, 0.5, 1]})
        assert prediction.to_dict() == curl(url, video)
        assert prediction.summary["lines"] == {"gate": {"left": 0, "right": 1}}
        assert model.describe().items() <= client.describe("bright_box").items()
        served = client.stream("bright_box", video, every=2, track=True)
        assert list(model.stream(video, every=2, track=True)) == list(served)
        colour = {"colour": {"model": "colours"}}
        [track] = model.predict(video, attributes=colour).summary["tracks"]
        assert track["attributes"]["colour"]["label"] == "red"


@pytest.mark.heavy
def test_an_onnx_file_needs_no_packing_and_leaves_nothing(tmp_path, scratch):
    yolo = STAND_INS["raw"].save(tmp_path / "my yolo.v2.onnx")
    yolox = STAND_INS["yolox"].save(tmp_path / "yolox.onnx")
    (labels := tmp_path / "labels.txt").write_text("\n".join(NAMES))
    before = process_state()
    with pytest.raises(ValueError, match='give family="yolox", and labels='):
        LocalModel(yolox)
    with LocalModel(yolo) as one, LocalModel(str(yolox), family="yolox", labels=labels) as other:
        for model in (one, other):
            [box] = model.predict(Image.fromarray(spot(BOX))).results[0].boxes
            assert (box.label, box.box) == ("red box", pytest.approx(BOX, abs=3))
    assert one.name == "my_yolo"
    assert process_state() == before
    assert not list(scratch.iterdir())


def test_mistakes_are_named(store, tmp_path, scratch, caplog):
    (damaged := tmp_path / "damaged.mar").write_bytes(b"PK")
    archive = store / "colours.mar"
    for source, keywords, kind, words in [
        ("missing.mar", {}, FileNotFoundError, "missing.mar"),
        ("missing.onnx", {}, FileNotFoundError, "missing.onnx"),
        (damaged, {}, ValueError, "not a whole archive"),
        ("flow.war", {}, ValueError, "needs a server"),
        (archive, {"threshold": 0.5}, ValueError, "leave out threshold"),
        (archive, {"device": "cuda:99"}, ValueError, "give cpu"),
        (archive, {"handler": object}, TypeError, "path of a file"),
    ]:
        with pytest.raises(kind, match=words):
            LocalModel(source, **keywords)
    with LocalModel(archive) as model, pytest.raises(InputError, match="send"):
        model.predict(b"no picture")
    assert not caplog.records
    assert not list(scratch.iterdir())


def test_two_custom_handlers_on_threads_in_a_running_loop(with_handler, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "custom_handler", types.ModuleType("the user's own"))
    threads = torch.get_num_threads()
    torch.set_num_threads(threads + 1)
    before = process_state()

    def ask(model, number):
        [result] = model.predict(plain(number)).results
        return result.extra["by"], result.labels[0].label

    async def cell():
        with LocalModel(with_handler("a")) as a, ThreadPoolExecutor(6) as pool:
            with pool.submit(LocalModel, with_handler("b")).result() as b:
                found = list(pool.map(ask, [a, b] * 12, range(24)))
            with pytest.raises(ServerError, match="my own mistake"):
                a.predict([plain(0)] * 3)
        return found

    try:
        found = asyncio.run(cell())
        assert process_state() == before
    finally:
        torch.set_num_threads(threads)
    assert found == [("ab"[n % 2], ("red", "green", "blue")[n % 3]) for n in range(24)]
    assert "in postprocess" in caplog.text


def test_logging_is_left_for_the_user_to_set_up(with_handler, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(logging.root, "handlers", [])
        with LocalModel(with_handler("a")) as model:
            model.predict(plain(0))
        assert not logging.root.handlers


def test_an_interrupt_stops_the_work_and_the_model_goes_on(with_handler, monkeypatch, caplog):
    is_interrupted = threading.Event()

    def interrupt():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        is_interrupted.wait(60)

    monkeypatch.setattr(threading, "test_hook", interrupt, raising=False)
    usual = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with LocalModel(with_handler("a")) as model:
        with pytest.raises(KeyboardInterrupt):
            model.predict([plain(0)] * 2)
        signal.signal(signal.SIGUSR1, usual)
        is_interrupted.set()
        assert model.predict(plain(1)).results[0].labels[0].label == "green"


@pytest.mark.parametrize("how", ["closed", "let go of"])
def test_its_files_threads_and_memory_are_freed(store, scratch, how):
    before = set(threading.enumerate())
    model = LocalModel(store / "colours.mar")
    loaded = weakref.ref(model._client._connection._pipelines["colours"].model)
    stream = model.stream(plain(0) for _ in iter(int, 1))
    next(stream)
    if how == "closed":
        model.close()
        for use in (lambda: list(stream), lambda: model.predict(plain(0))):  # noqa: F821
            with pytest.raises(RuntimeError, match="the model is closed"):
                use()
    else:
        del model
        assert [next(stream).index for _ in range(100)][-1] == 100
    del stream

    def is_freed():
        gc.collect()
        return not (loaded() or list(scratch.iterdir()) or set(threading.enumerate()) - before)

    wait_for(is_freed)
