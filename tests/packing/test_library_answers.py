"""Packed models answer as their own libraries do. Each is tiny, and has random weights.

An export takes many seconds, so `make test` checks most models just before theirs. The slow tests
pack each one whole.
"""

import zipfile
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file

from framelane.common.errors import UserError
from framelane.handlers.config import ModelConfig
from framelane.handlers.model.sample import Sample
from framelane.handlers.model.tasks import find_task
from framelane.handlers.model.transform import Transform
from framelane.handlers.runtimes import load_runtime, named
from framelane.handlers.runtimes.accelerate import Accelerated
from framelane.packing.activation import with_usable_activation
from framelane.packing.checks import check_answer, check_preprocessing
from framelane.packing.export import export
from framelane.packing.mar import pack_model
from framelane.packing.sources import find_original
from framelane.wire import Options
from support.hub_models import save, tiny
from support.pictures import photos

slow = pytest.mark.slow
PHOTO = photos((96, 128))[0]


def checked(source, weights=None, **settings):
    """A source's model and config, once they have passed the checks that come before an export."""
    original = find_original(source, weights, settings.get("task"))
    config = ModelConfig.parse(original.settings | settings)
    check_preprocessing(original, config, settings)
    check_answer(original, config, None)
    return original, config


@torch.no_grad()
def unexported_answer(original, config):
    batch = Transform(config)([PHOTO] * (config.clip_frames or 1))
    outputs = named(original.module.eval()(batch[None] if config.clip_frames else batch))
    options = Options(threshold=0)
    sample = Sample(index=0, time=0, size=batch.shape[-2:], region=(0, 0, 128, 96), options=options)
    return find_task(config.task)(config).answer({n: t[0] for n, t in outputs.items()}, sample)


@pytest.fixture(params=["unexported", pytest.param("packed", marks=slow)])
def answer(request, tmp_path, run, capsys):
    """The fields of a source's result for the photo."""

    def packed(source, weights=None, **settings):
        archive = pack_model(source, "own", tmp_path, settings, weights=weights)
        with zipfile.ZipFile(archive) as files:
            config = files.read("framelane.yaml").decode()
            assert "model.onnx" in files.namelist()
        [result] = run(archive, [PHOTO] * (1 if "clip_frames: null" in config else 2), threshold=0)
        return result.extra | {
            "embedding": result.embedding,
            "labels": [{"label": e.label, "score": e.score} for e in result.labels or ()],
            "boxes": [
                {"label": b.label, "score": b.score, "box": b.box} for b in result.boxes or ()
            ],
        }

    def unexported(source, weights=None, **settings):
        return unexported_answer(*checked(source, weights, **settings))

    yield packed if request.param == "packed" else unexported
    assert "note:" not in capsys.readouterr().err


def near(expected):
    return pytest.approx(np.asarray(expected), abs=0.02 * float(np.abs(np.asarray(expected)).max()))


@pytest.mark.parametrize(
    ("name", "field"),
    [
        ("CLIPVisionModelWithProjection", "image_embeds"),
        ("CLIPVisionModel", "pooler_output"),
        ("SiglipVisionModel", "pooler_output"),
        ("BeitModel", "pooler_output"),
    ],
)
@torch.no_grad()
def test_an_embedding_is_the_librarys(name, field, tmp_path, answer):
    model, processor = tiny(name)
    expected = model(**processor(PHOTO, return_tensors="pt"))[field][0]
    assert np.array(answer(save(tmp_path / "m", model, processor))["embedding"]) == near(expected)


@torch.no_grad()
def test_a_classifier_as_an_embedder_uses_no_untrained_pooler(tmp_path, answer):
    model, processor = tiny("ViTForImageClassification")
    expected = model.vit(**processor(PHOTO, return_tensors="pt")).last_hidden_state[0, 0]
    found = answer(save(tmp_path / "m", model, processor), task="embed")["embedding"]
    assert np.array(found) == near(expected)


@torch.no_grad()
def test_segformer_as_raw_keeps_its_head(tmp_path, answer):
    model, processor = tiny("SegformerForSemanticSegmentation")
    expected = model(**processor(PHOTO, return_tensors="pt")).logits[0]
    found = answer(save(tmp_path / "m", model, processor), task="raw")
    assert found.get("output", found.get("logits")) == near(expected)  # a lone tensor is renamed


@pytest.mark.parametrize(
    ("name", "changes", "settings"),
    [
        ("ViTForImageClassification", {"num_labels": 1}, {}),
        ("ViTForImageClassification", {"problem_type": "multi_label_classification"}, {}),
        ("MobileViTForImageClassification", {}, {}),
        ("MobileViTForImageClassification", {}, {"mean": 0, "std": 1, "size": 32, "resize": 36}),
    ],
)
def test_scores_are_those_of_the_pipeline(name, changes, settings, tmp_path, answer):
    source = save(tmp_path / "m", *tiny(name, **changes))
    classify = transformers.pipeline("image-classification", source)
    theirs, swapped = (
        {entry["label"]: entry["score"] for entry in classify(Image.fromarray(pixels))}
        for pixels in (PHOTO, PHOTO[..., ::-1].copy())
    )
    ours = {entry["label"]: entry["score"] for entry in answer(source, **settings)["labels"]}
    assert ours == pytest.approx(theirs, abs=0.003)
    assert ours != pytest.approx(swapped, abs=0.003)


@pytest.mark.parametrize(
    "name", ["YolosForObjectDetection", "RTDetrForObjectDetection", "DFineForObjectDetection"]
)
def test_the_best_box_is_that_of_the_pipeline(name, tmp_path, answer):
    source = save(tmp_path / "m", *tiny(name))
    boxes = transformers.pipeline("object-detection", source)(Image.fromarray(PHOTO), threshold=0)
    theirs, ours = max(boxes, key=lambda box: box["score"]), answer(source)["boxes"][0]
    assert (ours["label"], ours["score"]) == (theirs["label"], near(theirs["score"]))
    inside = np.clip([*theirs["box"].values()], 0, [128, 96] * 2)
    assert np.array(ours["box"]) == pytest.approx(inside, abs=2)


@torch.no_grad()
def test_v_jepa_2_classifies_and_embeds(tmp_path, answer):
    model, processor = tiny("VJEPA2ForVideoClassification")
    inputs = processor([PHOTO] * 2, return_tensors="pt")
    scores = [e["score"] for e in answer(save(tmp_path / "head", model, processor))["labels"]]
    assert np.array(scores) == near(model(**inputs).logits[0].softmax(0).sort(descending=True)[0])
    embedding = answer(save(tmp_path / "bare", model.vjepa2, processor))["embedding"]
    assert np.array(embedding) == near(model.vjepa2(**inputs).last_hidden_state[0].mean(0))


@pytest.mark.parametrize("settings", [{}, pytest.param({"task": "embed"}, marks=slow)])
@torch.no_grad()
def test_a_timm_clip_tag_keeps_its_projection(settings, tmp_path, answer):
    import timm

    name = "vit_xsmall_patch16_clip_224.tinyclip_yfcc15m"
    model = timm.create_model(name).eval()
    save_file(model.state_dict(), tmp_path / "w.safetensors")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    expected = model(transform(Image.fromarray(PHOTO))[None])[0]
    found = answer(f"timm/{name}", tmp_path / "w.safetensors", **settings)["embedding"]
    assert np.array(found) == near(expected)


def test_weights_bring_their_own_number_of_classes(tmp_path):
    import timm
    from torchvision.models.video import s3d

    for source, model in [
        ("torchvision/s3d", s3d(num_classes=7)),
        ("timm/test_resnet", timm.create_model("test_resnet", num_classes=7)),
    ]:
        save_file(model.state_dict(), tmp_path / "w.safetensors")
        original = find_original(source, tmp_path / "w.safetensors", None)
        assert len([*original.module.parameters()][-1]) == 7
        assert "labels" not in original.settings


def test_any_classifier_with_one_score_gets_a_sigmoid():
    config, one = ModelConfig.parse({"size": 32}), {"output": torch.zeros(2, 1)}
    assert with_usable_activation(config, one, {}, ()).activation == "sigmoid"
    assert with_usable_activation(config, {"output": torch.zeros(2, 2)}, {}, ()) == config
    with pytest.raises(UserError, match="would always be 1"):
        with_usable_activation(config, one, {"activation": "softmax"}, ())


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("VitPoseForPoseEstimation", "a pose model that needs each person's box"),
        ("OwlViTForObjectDetection", "needs text queries"),
        ("DPTForDepthEstimation", "a depth model.*task: raw"),
        ("SegformerForSemanticSegmentation", "a segmentation model.*task: raw"),
    ],
)
def test_a_model_that_no_task_fits_is_refused_as_what_it_is(name, words, tmp_path):
    getattr(transformers, name).config_class(architectures=[name]).save_pretrained(tmp_path)
    with pytest.raises(UserError, match=words):
        pack_model(str(tmp_path), "own", tmp_path, {})


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("ViTForImageClassification", lambda logits: logits.flip(1)),
        ("CLIPVisionModelWithProjection", lambda embedding: embedding[:, :4]),
        ("YolosForObjectDetection", lambda found: found | {"boxes": found["boxes"] / 2}),
    ],
)
def test_an_answer_that_is_not_the_librarys_is_refused(name, wrong, tmp_path):
    original, config = checked(save(tmp_path, *tiny(name)))
    original.module.register_forward_hook(lambda module, inputs, output: wrong(output))
    with pytest.raises(UserError, match="what its own library gives"):
        check_answer(original, config, None)


def test_a_config_does_not_turn_the_check_of_preprocessing_off(tmp_path, capsys):
    original, _ = checked(save(tmp_path, *tiny("MobileViTForImageClassification")))
    given = {"size": 64, "resize": 64, "mean": 0, "std": 1}
    check_preprocessing(original, ModelConfig.parse(original.settings | given), given)
    assert "not scaled or cropped as" in " ".join(capsys.readouterr().err.split())
    unaware = replace(original, settings=original.settings | {"channels": "RGB"})
    with pytest.raises(UserError, match="order of the channels"):
        check_preprocessing(unaware, ModelConfig.parse(unaware.settings | given), given)


def exported_for_a_gpu(name, folder):
    original, config = checked(save(folder / "m", *tiny(name)))
    [(batch, _), _] = export(original, config, folder, "gpu")
    return load_runtime(folder, 1, torch.device("cpu")), batch


@pytest.mark.parametrize(
    "name", ["RTDetrForObjectDetection", pytest.param("DFineForObjectDetection", marks=slow)]
)
def test_the_batch_is_not_frozen(name, tmp_path):
    runtime, _ = exported_for_a_gpu(name, tmp_path)
    assert runtime.shape == (None, 3, 64, 64)


@pytest.mark.parametrize(
    "name",
    [
        "ViTForImageClassification",
        pytest.param("SwinForImageClassification", marks=slow),
        pytest.param("VideoMAEForVideoClassification", marks=slow),
        pytest.param("CLIPVisionModelWithProjection", marks=slow),
    ],
)
def test_an_export_runs_in_fp16(name, tmp_path):
    runtime, batch = exported_for_a_gpu(name, tmp_path)
    fast = Accelerated(runtime, torch.device("cpu"))
    assert fast(batch)["output"].dtype == torch.float16
