import json
import time

import numpy as np
import pytest
import torch

from framelane.handlers import load_transform
from framelane.handlers.model.hooks import Model
from framelane.media import decode
from support.pictures import NAMES, encode, photos, plain, tops
from support.videos import encode_video

VIDEO = encode_video([plain(number) for number in range(60)], rate=1)


def jpegs(*channels):
    return b"".join(encode(plain(channel)) for channel in channels)


def test_frames_of_a_batch_share_bounded_chunks_and_are_split_back(pipeline, ask):
    sizes = []

    class Watched(Model):
        def inference(self, batch):
            sizes.append(len(batch))
            return super().inference(batch)

    replies = ask(pipeline(kind=Watched, chunk=8), jpegs(0), b"junk", VIDEO, jpegs(2, 1))
    assert [status for status, _ in replies] == [200, 415, 200, 200]
    assert [tops(replies[n][1]) for n in (0, 2, 3)] == [["red"], NAMES * 20, ["blue", "green"]]
    assert sizes == [8] * 7 + [7]


def test_an_input_that_breaks_the_model_fails_only_its_request(pipeline, ask):
    class HatesGreen(Model):
        def inference(self, batch):
            if (batch[:, 1] > 100).any():
                raise RuntimeError("not green")
            return super().inference(batch)

    replies = ask(pipeline(kind=HatesGreen), jpegs(0, 2), jpegs(0, 1), jpegs(2))
    assert [status for status, _ in replies] == [200, 500, 200]
    assert replies[1][1]["error"]["code"] == "internal"
    assert "not green" in replies[1][1]["error"]["message"]


def test_running_out_of_memory_shrinks_the_chunk_and_loses_nothing(pipeline, ask):
    sizes = []

    class Small(Model):
        def inference(self, batch):
            sizes.append(len(batch))
            if len(batch) > 5:
                raise torch.OutOfMemoryError
            return super().inference(batch)

    [(_, reply)] = ask(pipeline(kind=Small, chunk=16), VIDEO)
    assert tops(reply) == NAMES * 20
    assert max(sizes[7:]) == 4


def test_nan_is_an_error_and_never_invalid_json(pipeline, ask):
    class Broken(Model):
        def inference(self, batch):
            return super().inference(batch) * torch.nan

    for options in ("", "threshold=0.5"):
        [(status, reply)] = ask(pipeline(kind=Broken), jpegs(0), options=options)
        assert status == 500
        assert "NaN" in reply["error"]["message"]


def test_a_reply_past_the_limit_is_refused_but_can_be_streamed(pipeline, ask):
    small = pipeline(reply_bytes=2000, chunk=4)
    (status, refusal), (neighbour, _) = ask(small, VIDEO, jpegs(0))
    assert (status, neighbour) == (413, 200)
    assert "max_response_size" in refusal["error"]["message"]
    pieces = []
    ask(small, VIDEO, options="stream=true", send=pieces.append)
    assert len(pieces) == 15
    lines = b"".join(piece.body for piece in pieces).splitlines()
    assert [json.loads(line)["index"] for line in lines] == list(range(60))


class Slow(Model):
    def inference(self, batch):
        time.sleep(0.2)
        return super().inference(batch)


def test_a_slow_video_meets_its_deadline_and_its_neighbour_is_answered(pipeline, ask):
    slow = pipeline(kind=Slow, chunk=2, limits={"seconds": 1})
    (status, refusal), (_, neighbour) = ask(slow, VIDEO, jpegs(2))
    assert (status, refusal["error"]["code"]) == (413, "too_large")
    assert "deadline" in refusal["error"]["message"]
    assert tops(neighbour) == ["blue"]


def test_a_late_failure_goes_into_the_stream(pipeline, ask):
    pieces = []
    slow = pipeline(kind=Slow, chunk=2, limits={"seconds": 1})
    [(status, last_line)] = ask(slow, VIDEO, options="stream=true", send=pieces.append)
    assert pieces
    assert (status, last_line["error"]["code"]) == (200, "too_large")


def test_a_request_past_its_limit_is_refused_by_name(pipeline, ask):
    [(status, reply)] = ask(pipeline(limits={"request_bytes": 1000}), VIDEO)
    assert status == 413
    assert "request_bytes" in reply["error"]["message"]


def test_served_scores_are_those_of_timm_and_its_own_transform(pipeline, ask):
    import timm
    from PIL import Image

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    video = encode_video([*photos((360, 640)), *photos((360, 640))[::-1]], rate=1)
    batch = torch.stack([transform(Image.fromarray(frame)) for frame in decode(video).frames])
    with torch.no_grad():
        scores, classes = model(batch).softmax(1).max(1)
    resnet = pipeline("resnet18")
    [(_, reply)] = ask(resnet, video)
    assert tops(reply) == [resnet.model.config.labels[number] for number in classes]
    found = [result["labels"][0]["score"] for result in reply["results"]]
    assert found == pytest.approx(scores.tolist(), abs=0.01)


def test_views_give_the_mean_of_the_views_scores(pipeline, ask):
    resnet, photo = pipeline("resnet18"), photos((235, 350))[0]
    every = "top_k=1000"

    def scores(frame, options=""):
        [(_, reply)] = ask(resnet, encode(frame, ".png"), options=f"{every}&{options}")
        labels = sorted(reply["results"][0]["labels"], key=lambda label: label["label"])
        return np.array([label["score"] for label in labels])

    mean = (scores(photo) + scores(photo[:, ::-1])) / 2
    assert np.abs(scores(photo, "views=2") - mean).max() < 1e-4
    assert np.abs(scores(photo) - mean).max() > 1e-3


def test_an_archives_transform_is_what_the_served_model_gets(pipeline, ask, store):
    seen = []
    motion = pipeline("motion")
    run = motion.model.runtime.run
    motion.model.runtime.run = lambda batch: seen.append(batch) or run(batch)
    ask(motion, VIDEO)
    tensor = load_transform(store / "motion.mar")(decode(VIDEO, frames=4).frames)
    assert tensor.shape == (3, 4, 16, 16)
    assert torch.equal(tensor, seen[0][0])


def test_a_familys_threshold_holds_when_the_handler_has_read_its_output(pipeline, ask):
    class OwnBoxes(Model):
        def inference(self, batch):
            found = super().inference(batch)
            return found | {"scores": found["scores"] / 3}

    detector = pipeline("bright_box", OwnBoxes, family="ultralytics")
    [(_, reply)] = ask(detector, encode(plain(0, 255)))
    assert [box["score"] for box in reply["results"][0]["boxes"]] == [0.3]
