import json
import pickle
import subprocess
import sys

import pytest
import torch
from torch.utils.data import DataLoader

from framelane.media import Augment, ClipDataset, ClipStream
from support.videos import jpeg, numbered

pytestmark = pytest.mark.filterwarnings("ignore:skipped", "ignore:This DataLoader will create")

IMAGE = jpeg(numbered(0, (32, 64)))


@pytest.fixture
def shards(write_shard):
    def make(count, each=5):
        samples = [{"__key__": str(n), "0.jpg": IMAGE, "cls": n} for n in range(each)]
        return [write_shard(f"{number}.tar", samples) for number in range(count)]

    return make


@pytest.mark.parametrize("count", [1, 2, 3, 4])
@pytest.mark.parametrize("shuffle", [False, True])
def test_ranks_and_workers_give_each_sample_once(shards, count, shuffle):
    paths, seen = shards(count), []
    for rank in range(2):
        stream = ClipStream(paths, shuffle=shuffle, rank=(rank, 2))
        for batch in DataLoader(stream, batch_size=2, num_workers=2 - rank * (count == 3)):
            assert batch["frames"].shape[1:] == (1, 32, 64, 3)
            seen += batch["name"]
    assert sorted(seen) == [f"{shard}.tar/{n}" for shard in range(count) for n in range(5)]


RANK = """
import json, sys, torch.distributed as distributed
from torch.utils.data import DataLoader
from framelane.media import ClipStream

stream = ClipStream(sys.argv[3:], shuffle=True)
distributed.init_process_group("gloo", "file://" + sys.argv[1], rank=int(sys.argv[2]), world_size=2)
way = ["spawn", "fork"][int(sys.argv[2])]
loader = DataLoader(stream, None, num_workers=1, multiprocessing_context=way)
print(json.dumps([item["name"] for item in loader]))
distributed.barrier()
"""


def test_ranks_are_found_from_a_real_process_group(shards, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    paths = shards(1, each=8)
    commands = [[sys.executable, "-c", RANK, tmp_path / "group", rank, *paths] for rank in "01"]
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    try:
        first, second = (json.loads(r.communicate(timeout=120)[0].splitlines()[-1]) for r in ranks)
    finally:
        for rank in ranks:
            rank.kill()
    assert len(first) == len(second) == 4
    assert len({*first, *second}) == 8


@pytest.mark.parametrize("reader", [ClipDataset, ClipStream])
def test_what_workers_skip_is_counted_and_nothing_stands_in(write, tmp_path, reader):
    for name in "abcd":
        write(f"set/x/{name}/0.jpg", IMAGE)
        write(f"set/x/{name}/1.jpg", IMAGE[:300] if name == "b" else IMAGE)
    clips = reader(tmp_path / "set")
    names = [name for batch in DataLoader(clips, 2, num_workers=2) for name in batch["name"]]
    assert sorted(names) == ["x/a", "x/c", "x/d"]
    assert list(clips.skipped) == ["x/b"]
    assert "frame 1" in clips.skipped["x/b"]


def test_persistent_workers_follow_the_epoch(shards):
    clips = ClipDataset(shards(1), augment=Augment(rotation=30))
    loader, passes = DataLoader(clips, 5, num_workers=1, persistent_workers=True), []
    for epoch in (0, 1, 0):
        clips.set_epoch(epoch)
        passes += [batch["frames"] for batch in loader]
    assert torch.equal(passes[0], passes[2])
    assert not torch.equal(passes[0], passes[1])


@pytest.mark.parametrize("reader", [ClipDataset, ClipStream])
def test_a_pickled_copy_outlives_the_original(shards, reader):
    clips = reader(shards(1), augment=Augment(rotation=30))
    clips.set_epoch(3)
    before, data = [item["frames"].tolist() for item in clips], pickle.dumps(clips)
    del clips
    assert [item["frames"].tolist() for item in pickle.loads(data)] == before


def test_shuffling_changes_with_the_epoch(shards):
    stream = ClipStream(shards(2), shuffle=True)
    first = [item["name"] for item in stream]
    stream.set_epoch(1)
    second = [item["name"] for item in stream]
    assert first != second
    assert sorted(first) == sorted(second)
