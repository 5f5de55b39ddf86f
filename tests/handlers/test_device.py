"""The GPU path. Each test runs on the CPU as far as it can, and on CUDA where there is one.

benchmarks/gpu.py runs those that are `on_cuda` with no network and no conftest.py. It leaves out
those with `jpegs` or `video` in their names if the CPU's decoder for that is missing.
"""

import json
from pathlib import Path

import pytest
import torch

from framelane.handlers.archive import load_pipeline
from framelane.handlers.config import ModelConfig
from framelane.handlers.model.hooks import Model
from framelane.handlers.model.tasks import find_task
from framelane.handlers.pipeline.inputs import nvjpeg
from framelane.handlers.pipeline.inputs.nvjpeg import prepare_on_device
from framelane.handlers.pipeline.inputs.preprocessing import prepare_frames
from framelane.handlers.pipeline.messages import Part, Request
from framelane.handlers.pipeline.metrics import Usage
from framelane.handlers.pipeline.runner import Runner
from framelane.handlers.runtimes import accelerate
from framelane.handlers.runtimes.accelerate import Accelerated, bucket
from framelane.handlers.runtimes.comparison import agree
from framelane.handlers.runtimes.cuda import Download, end_if_broken, survives_failed_capture
from framelane.handlers.runtimes.torch_runtime import ScriptRuntime, TorchRuntime
from framelane.media.decoding import opened
from framelane.wire import FrameBatch, Result
from support.pictures import encode, photos
from support.videos import encode_video

AWKWARD = Path(__file__).parents[1] / "awkward"
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
CUDA = pytest.param(torch.device("cuda:0"), marks=needs_cuda, id="on_cuda")
on_each_device = pytest.mark.parametrize(
    "device", [pytest.param(torch.device("cpu"), id="on_cpu"), CUDA]
)


@pytest.fixture(autouse=True)
def graphs_on_any_torch(monkeypatch):
    monkeypatch.setattr(accelerate, "survives_failed_capture", lambda: True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """An unpacked archive of a small convolutional classifier with random weights."""
    torch.manual_seed(0)
    nn, folder = torch.nn, tmp_path_factory.mktemp("network")
    steps = [nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3, 2)]
    model = nn.Sequential(*steps, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)).eval()
    free = ({0: torch.export.Dim.AUTO},)
    program = torch.export.export(model, (torch.zeros(2, 3, 32, 32),), dynamic_shapes=free)
    torch.export.save(program, folder / "model.pt2")
    (folder / "framelane.yaml").write_text("size: 32\nmean: 0.5\nstd: 0.05\nreduced_jpeg: false\n")
    return folder


@on_each_device
def test_jpegs_decoded_together_are_as_those_decoded_one_at_a_time(folder, device):
    names = ["exif_3.jpg", "exif_6.jpg", "cmyk.jpg", "cut_short.jpg", "exif_8.jpg", "alpha.png"]
    names += ["grey.jpg", "no_huffman_tables.jpg", "progressive.jpg", "two_pictures.jpg"]
    files = [(AWKWARD / name).read_bytes() for name in names]
    files.insert(2, files[0].replace(b"\xff\xc0", b"\xff\xc5"))  # a kind that no decoder takes
    model = Model()
    model.load(folder, threads=1, device=device)
    with opened(FrameBatch(frames=files).to_bytes(), 1, None) as reader:
        positions = range(len(files))
        model.config = ModelConfig.parse({"size": 32, "reduced_jpeg": False})
        expected = list(prepare_frames(model, reader, positions, 1))
        found = list(prepare_on_device(model, reader, positions, 1))
    assert [n for n, frame in enumerate(found) if isinstance(frame, Result)] == [2, 4]
    for ours, theirs in zip(found, expected, strict=True):
        if not isinstance(theirs, Result):
            assert (ours.index, ours.seen) == (theirs.index, theirs.seen)
            assert (ours.views[0].cpu().float() - theirs.views[0].float()).abs().mean() < 3


@on_each_device
def test_the_accelerated_model_agrees_with_the_plain_one(folder, device):
    file = folder / "model.pt2"
    plain, fast = TorchRuntime(file, device), Accelerated(TorchRuntime(file, device), device)
    for count in (3, 1, 4):
        batch = torch.randn(count, 3, 32, 32, generator=torch.Generator().manual_seed(count))
        assert agree(plain(batch.to(device)), fast(batch.to(device)), 0.03)
    assert fast.half
    assert len(fast._graphs) == (2 if device.type == "cuda" else 0)


class Branching(torch.nn.Module):
    """It reads a value on the CPU, which no capture allows."""

    def forward(self, frames):
        return frames + 1 if bool(frames.sum() > 0) else frames - 1


@pytest.mark.parametrize("device", [CUDA])
@pytest.mark.filterwarnings("ignore")
def test_a_model_that_cannot_be_captured_leaves_the_gpu_fit_for_use(tmp_path, device, monkeypatch):
    monkeypatch.setattr(accelerate, "survives_failed_capture", survives_failed_capture)
    torch.jit.script(Branching()).save(str(tmp_path / "model.pt"))
    fast = Accelerated(ScriptRuntime(tmp_path / "model.pt", device), device)
    stream = torch.cuda.current_stream()
    for value, expected in ((1.0, 2), (-1.0, -2)):
        outputs = Download(fast(torch.full((2, 4), value, device=device))).result()
        assert (outputs["output"] == expected).all()
    assert torch.cuda.current_stream() == stream
    torch.cuda.empty_cache()


@pytest.mark.parametrize(
    ("version", "captures"), [("2.9.1", False), ("2.12.0+cu130", False), ("2.14.0+cu130", True)]
)
def test_no_graph_is_captured_by_a_torch_that_a_failure_would_harm(
    folder, version, captures, monkeypatch, caplog
):
    plain = TorchRuntime(folder / "model.pt2", torch.device("cpu"))
    monkeypatch.setattr(accelerate, "survives_failed_capture", survives_failed_capture)
    monkeypatch.setattr(torch, "__version__", version)
    monkeypatch.setattr(torch.cuda, "graph_pool_handle", tuple)
    assert Accelerated(plain, torch.device("cuda:0"))._captures == captures
    assert ("need torch 2.14" in caplog.text) != captures


@on_each_device
def test_a_model_that_overflows_fp16_stays_in_fp32(tmp_path, device):
    model = torch.nn.Linear(4, 4)
    torch.nn.init.constant_(model.weight, 1e5)
    batch = torch.ones(2, 4)
    torch.export.save(torch.export.export(model, (batch,)), tmp_path / "model.pt2")
    fast = Accelerated(TorchRuntime(tmp_path / "model.pt2", device), device)
    assert torch.allclose(fast(batch.to(device))["output"].cpu(), model(batch))
    assert fast.half is False


class Underflowing(torch.nn.Module):
    """A YOLO's table, with boxes in pixels and scores whose weights fp16 rounds to 0."""

    def __init__(self):
        super().__init__()
        self.score = torch.nn.Linear(3, 1, bias=False)
        torch.nn.init.constant_(self.score.weight, 1e-8)

    def forward(self, frames):
        scores = self.score(frames.mean((2, 3))).float()[:, None].expand(-1, 1, 21) * 3e7
        return torch.cat([torch.full_like(scores, 320).expand(-1, 4, -1), scores], 1)


@on_each_device
@pytest.mark.parametrize("settings", [{"family": "ultralytics"}, {"task": "raw"}], ids=str)
def test_a_detector_whose_scores_vanish_in_fp16_stays_in_fp32(tmp_path, device, settings):
    config, batch = ModelConfig.parse({"size": 32} | settings), torch.ones(2, 3, 32, 32)
    torch.export.save(torch.export.export(Underflowing(), (batch,)), tmp_path / "model.pt2")
    task = find_task(config.task)(config)
    fast = Accelerated(TorchRuntime(tmp_path / "model.pt2", device), device, task.same_answers)
    assert fast(batch.to(device))["output"][:, 4].min().item() == pytest.approx(0.9)
    assert fast.half is False


class Viewing(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(3, 4, 3)

    def forward(self, frames):
        return self.conv(frames).view(frames.shape[0], -1)


@on_each_device
@pytest.mark.filterwarnings("ignore")
def test_channels_last_is_undone_for_a_model_that_it_breaks(tmp_path, device):
    model, batch = Viewing(), torch.rand(2, 3, 8, 8)
    torch.jit.script(model).save(str(tmp_path / "model.pt"))
    fast = Accelerated(ScriptRuntime(tmp_path / "model.pt", device), device)
    assert agree({"output": model(batch).detach()}, Download(fast(batch.to(device))).result(), 0.03)
    assert (fast.half, fast.channels_last) == (True, False)


@pytest.mark.filterwarnings("ignore")
def test_a_traced_model_makes_its_tensors_on_the_device_that_it_is_loaded_on(tmp_path):
    class Ramp(torch.nn.Module):
        def forward(self, frames):
            return frames + torch.arange(frames.shape[-1], device=frames.device)

    traced = torch.jit.trace(torch.nn.Sequential(Ramp()), torch.zeros(1, 4))
    traced.save(str(tmp_path / "model.pt"))
    runtime = ScriptRuntime(tmp_path / "model.pt", torch.device("meta"))
    assert runtime(torch.zeros(1, 4, device="meta"))["output"].is_meta


@pytest.mark.parametrize(("name", "row"), [("colours", (3, 32, 32)), ("motion", (3, 4, 16, 16))])
def test_warming_up_runs_each_size_of_chunk(pipeline, name, row):
    model, shapes = pipeline(name, chunk=6).model, []
    run = model.runtime.run
    model.runtime.run = lambda batch: shapes.append(batch.shape) or run(batch)
    Runner(model, Usage()).warm_up()
    assert shapes == [(count, *row) for count in (8, 4, 2, 1)]


def test_a_worker_ends_when_its_gpu_has_failed_for_good(monkeypatch):
    def poisoned(device):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    codes = []
    monkeypatch.setattr("os._exit", codes.append)
    for synchronize in (lambda device: None, poisoned):
        monkeypatch.setattr(torch.cuda, "synchronize", synchronize)
        end_if_broken(torch.device("cuda:0"))
    assert codes == [70]


def test_a_jpeg_that_falls_back_to_the_cpu_is_logged(unpacked, caplog):
    odd = encode(photos()[0]).replace(b"\xff\xc0", b"\xff\xc5")
    nvjpeg._say_once.cache_clear()
    model = Model()
    model.load(unpacked / "colours", threads=1, device=torch.device("cpu"))
    with opened(odd, 1, None) as reader:
        list(prepare_on_device(model, reader, [0], 1))
    assert "decoded on the CPU" in caplog.text


def test_batches_are_padded_to_few_sizes():
    assert [bucket(count) for count in (1, 2, 3, 8, 9, 128)] == [1, 2, 4, 8, 16, 128]


@on_each_device
@pytest.mark.parametrize("kind", ["jpegs", "video"])
def test_the_device_gives_the_scores_of_the_cpu(folder, device, kind):
    large = photos((720, 1280))
    if kind == "jpegs":  # on a GPU, more than a chunk of them
        body = b"".join([*map(encode, large)] * (100 if device.type == "cuda" else 1))
    else:
        body = encode_video(large, rate=1, preset="ultrafast")

    def scores(device):
        request = Request(parts=[Part("body", body)], headers={})
        [reply] = load_pipeline("network", folder, 2, device).answer([request])
        results = json.loads(reply.body)["results"]
        return [{label["label"]: label["score"] for label in each["labels"]} for each in results]

    expected = scores(torch.device("cpu"))
    assert expected[0] != pytest.approx(expected[1], abs=0.01)
    assert scores(device) == [pytest.approx(each, abs=0.01) for each in expected]
