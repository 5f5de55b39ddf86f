"""The large shipped workflows, packed by name and served, beside transformers' own answers."""

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data

from framelane.client import Client
from support.pictures import photos
from support.server import Server, framelane

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    store = tmp_path_factory.mktemp("hub")
    for source in (
        "workflow:detect_and_classify",
        "workflow:classify_and_embed",
        "microsoft/resnet-50",
    ):
        done = framelane("pack", source, "--store", store)
        assert done.returncode == 0, done.stderr
    with Server(store, store / "server") as server, Client(server.url) as client:
        yield client


def test_detr_finds_the_astronaut_and_each_box_gets_labels(client):
    from torchvision.ops import box_iou
    from transformers import pipeline

    photo = data.astronaut()
    best = max(
        pipeline("object-detection", "facebook/detr-resnet-50")(Image.fromarray(photo)),
        key=lambda b: b["score"],
    )
    [result] = client.predict("detect_and_classify", photo, workflow=True).results
    assert result.boxes[0].label == best["label"] == "person"
    assert (
        box_iou(torch.tensor([result.boxes[0].box]), torch.tensor([[*best["box"].values()]])) > 0.9
    )
    assert all(box.labels for box in result.boxes)


def test_dinov2_embeddings_are_those_of_transformers(client):
    from transformers import pipeline

    embed = pipeline("image-feature-extraction", "facebook/dinov2-small", pool=True)
    results = client.predict("classify_and_embed", photos(), workflow=True).results
    for photo, result in zip(photos(), results, strict=True):
        ours, theirs = np.array(result.embedding), np.ravel(embed(Image.fromarray(photo)))
        assert ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs) > 0.99
    assert "cat" in results[0].labels[0].label


def test_resnet_50_has_its_own_labels(client):
    assert client.predict("resnet-50", photos()[1]).results[0].labels[0].label == "espresso"


def test_siglip_scores_prompts_as_transformers_does(tmp_path):
    import transformers

    name = "google/siglip-base-patch16-224"
    done = framelane("pack", name, "--name", "siglip", "--for", "cpu", "--store", tmp_path)
    assert done.returncode == 0, done.stderr
    prompts = ["A photo of a cat.", "a photo of a cup of Coffee", "a photo of an astronaut"]
    # AutoTokenizer would need sentencepiece.
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(name)
    score = transformers.pipeline("zero-shot-image-classification", name, tokenizer=tokenizer)
    with Server(tmp_path, tmp_path / "server") as server, Client(server.url) as client:
        for photo in (data.chelsea(), data.coffee(), data.astronaut()):
            [result] = client.predict("siglip", photo, prompts=prompts).results
            theirs = score(Image.fromarray(photo), prompts, hypothesis_template="{}")
            assert {label.label: label.score for label in result.labels} == pytest.approx(
                {entry["label"]: entry["score"] for entry in theirs}, abs=0.02
            )
