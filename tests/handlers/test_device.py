"""The GPU path. Each test runs on the CPU as far as it can, and on CUDA where there is one."""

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
from framelane.handlers.pipeline.metrics import Usage
from framelane.handlers.pipeline.runner import Runner
from framelane.handlers.runtimes.accelerate import Accelerated, bucket
from framelane.handlers.runtimes.comparison import agree
from framelane.handlers.runtimes.cuda import Download, end_if_broken
from framelane.handlers.runtimes.torch_runtime import ScriptRuntime, TorchRuntime
from framelane.media.decoding import opened
from framelane.wire import FrameBatch, Result
from support.pictures import encode, photos, tops
from support.videos import encode_video

AWKWARD = Path(__file__).parents[1] / "awkward"
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
on_each_device = pytest.mark.parametrize(
    "device", [torch.device("cpu"), pytest.param(torch.device("cuda:0"), marks=needs_cuda)], ids=str
)


@on_each_device
def test_batched_decoding_gives_what_one_at_a_time_does(unpacked, device):
    names = ["exif_3.jpg", "exif_6.jpg", "cmyk.jpg", "cut_short.jpg", "exif_8.jpg", "alpha.png"]
    names += ["grey.jpg", "no_huffman_tables.jpg", "progressive.jpg", "two_pictures.jpg"]
    files = [(AWKWARD / name).read_bytes() for name in names]
    files.insert(2, files[0].replace(b"\xff\xc0", b"\xff\xc5"))  # a kind that no decoder takes
    model = Model()
    model.load(unpacked / "colours", threads=1, device=device)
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
def test_the_accelerated_model_agrees_with_the_plain_one(unpacked, device):
    file = unpacked / "resnet18" / "model.pt2"
    plain, fast = TorchRuntime(file, device), Accelerated(TorchRuntime(file, device), device)
    # fp16 convolutions crawl on most processors, so the CPU gets one frame.
    for count in (3, 1, 4) if device.type == "cuda" else (1,):
        batch = torch.randn(count, 3, 224, 224, generator=torch.Generator().manual_seed(count))
        assert agree(plain(batch.to(device)), fast(batch.to(device)), 0.03)
    assert fast.half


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


@needs_cuda
def test_the_gpu_gives_the_labels_of_the_cpu(unpacked, ask):
    large = photos((720, 1280))
    bodies = [b"".join(map(encode, large * 50)), encode_video(large, rate=1)]
    cpu, gpu = (
        ask(load_pipeline("resnet18", unpacked / "resnet18", 2, torch.device(name)), *bodies)
        for name in ("cpu", "cuda:0")
    )
    assert [tops(reply) for _, reply in gpu] == [tops(reply) for _, reply in cpu]
