"""Image-text models: tiny ones with random weights, beside transformers' own answers."""

import io
import json
import zipfile

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from framelane.common.errors import UserError
from framelane.handlers.archive import load_pipeline
from framelane.handlers.model import text_encoder
from framelane.handlers.pipeline.messages import Part, Request
from framelane.handlers.unpacking import unpack
from framelane.packing.mar import pack_model
from framelane.packing.sources import find_original
from support import hub_models
from support.pictures import photos

PROMPTS = ["A Red Car, parked", "空の道路", "007"]
FRAMES = photos((32, 32))


class Packed:
    """A tiny model's archive, loaded in this process, and the same model in transformers."""

    def __init__(self, family, folder, settings, target):
        self.family = family
        self.model, self.processor, self.tokenizer = parts = hub_models.image_text(family)
        source = hub_models.save(folder / "source", *parts)
        self.archive = pack_model(source, "words", folder, settings, target=target)
        unpack(self.archive, folder / "words")
        self.pipeline = load_pipeline("words", folder / "words", 1)
        self.task = self.pipeline.model.framelane_task

    def ask(self, frames=FRAMES, **options):
        body = io.BytesIO()
        np.save(body, np.stack(frames))
        request = Request(parts=[Part("body", body.getvalue()), Part("options", options)])
        return json.loads(self.pipeline.answer([request])[0].body)

    def scores(self, frames=FRAMES, **options):
        """For each frame, each label's score."""
        results = self.ask(frames, **options)["results"]
        return [{label["label"]: label["score"] for label in each["labels"]} for each in results]

    def tokens(self, texts):
        padding = "max_length" if self.family == "Siglip" else True
        return self.tokenizer(texts, padding=padding, return_tensors="pt")

    @torch.no_grad()
    def their_scores(self, frames, prompts):
        pixels = self.processor(frames, return_tensors="pt")
        logits = self.model(**pixels, **self.tokens(prompts)).logits_per_image
        scores = logits.sigmoid() if self.family == "Siglip" else logits.softmax(-1)
        return [dict(zip(prompts, row, strict=True)) for row in scores.tolist()]


@pytest.fixture(scope="module")
def siglip(tmp_path_factory):
    return Packed("Siglip", tmp_path_factory.mktemp("siglip"), {}, "cpu")


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return Packed(
        "CLIP", tmp_path_factory.mktemp("clip"), {"defaults": {"prompts": PROMPTS}}, "gpu"
    )


@pytest.fixture(params=["siglip", "clip"])
def packed(request):
    return request.getfixturevalue(request.param)


def near(rows):
    return [pytest.approx(row, abs=1e-4) for row in rows]


def test_prompts_get_transformers_scores_in_their_own_case_and_script(packed):
    prompts = [*PROMPTS, "a", "A", "b", "c"]
    found = packed.scores(prompts=prompts)
    assert found == near(packed.their_scores(FRAMES, prompts))
    assert all([*row.values()] == sorted(row.values(), reverse=True) for row in found)


def test_default_prompts_make_a_classifier(clip):
    assert clip.scores() == near(clip.their_scores(FRAMES, PROMPTS))


@torch.no_grad()
def test_frames_and_texts_get_transformers_embeddings(siglip):
    pixels = siglip.processor(FRAMES, return_tensors="pt")
    frames = [result["embedding"] for result in siglip.ask()["results"]]
    assert frames == near(siglip.model.get_image_features(**pixels).pooler_output.tolist())
    texts = siglip.model.get_text_features(**siglip.tokens(PROMPTS)).pooler_output
    assert siglip.task.embed_texts(PROMPTS) == near(texts.tolist())


def test_classes_top_k_and_threshold_choose_among_unchanged_scores(clip):
    [every] = clip.scores(FRAMES[:1])
    best, middle, worst = every
    assert clip.scores(FRAMES[:1], top_k=1) == [{best: every[best]}]
    threshold = (every[middle] + every[worst]) / 2
    assert [*clip.scores(FRAMES[:1], threshold=threshold)[0]] == [best, middle]
    assert clip.scores(FRAMES[:1], classes=[worst, middle], top_k=1) == [{middle: every[middle]}]


def test_views_average_the_scores(packed):
    frame = FRAMES[0]
    plain, mirrored = packed.their_scores([frame, frame[:, ::-1].copy()], PROMPTS)
    mean = {prompt: (plain[prompt] + mirrored[prompt]) / 2 for prompt in PROMPTS}
    assert packed.scores([frame], prompts=PROMPTS, views=2) == near([mean]) != near([plain])


def test_segments_are_named_by_the_prompts(siglip):
    reply = siglip.ask([FRAMES[0]] * 3, prompts=PROMPTS, segments=True)
    [segment] = reply["summary"]["segments"]
    assert segment["label"] == reply["results"][0]["labels"][0]["label"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"prompts": ["ok", "x" * 32]}, "has 33 tokens, and this model reads 32"),
        ({"prompts": ["x" * 10**6]}, "has 1000000 characters"),
        ({"prompts": ["half \ud83d"]}, "not valid Unicode"),
        ({"prompts": ["a red car"], "classes": ["red car"]}, "did you mean 'a red car'?"),
        ({"segments": True}, "give some, as prompts="),
        ({"classes": ["car"]}, "give some, as prompts="),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(siglip, options, words):
    error = siglip.ask(**options)["error"]
    assert error["code"] == "bad_option"
    assert words in error["message"]


def test_a_prompt_that_just_fits_is_read_to_its_end(siglip):
    prompts = ["x" * 30 + "a", "x" * 30 + "b"]
    assert siglip.scores(prompts=prompts) == near(siglip.their_scores(FRAMES, prompts))


def test_the_cache_of_texts_is_bounded_and_keeps_the_latest(siglip, monkeypatch):
    monkeypatch.setattr(text_encoder, "_CACHED_TEXTS", 4)
    texts = [f"text {number}" for number in range(20)]
    made = siglip.task.embed_texts(texts)
    assert list(siglip.task._texts._cache) == texts[-4:]
    assert siglip.task.embed_texts(texts[::-1]) == near(made[::-1])


def test_an_archive_has_one_copy_of_each_tower_and_needs_no_transformers(packed):
    files = zipfile.ZipFile(packed.archive)
    file = "model.onnx" if packed.family == "Siglip" else "model.pt2"
    assert {name for name in files.namelist() if "model.onnx" in name or ".pt" in name} == {
        file,
        f"text/{file}",
    }
    listed = files.read("requirements.txt").decode()
    assert "tokenizers" in listed
    assert "transformers" not in listed
    assert ("onnxruntime" in listed) == (file == "model.onnx")


@pytest.mark.filterwarnings("ignore")
def test_each_weight_is_stored_once(clip):
    folder = clip.archive.with_suffix("")
    towers = [torch.export.load(folder / name) for name in ("model.pt2", "text/model.pt2")]
    stored = [name.removeprefix("model.") for tower in towers for name in tower.state_dict]
    saved = load_file(folder.with_name("source") / "model.safetensors")
    assert sorted(stored) == sorted(saved.keys() - {"logit_scale"})


def test_the_text_side_is_left_out_for_the_task_embed_or_with_no_tokenizer(tmp_path, capsys):
    model, processor, tokenizer = hub_models.image_text("CLIP")
    source = hub_models.save(tmp_path, model, processor)
    original = find_original(source, None, None)
    assert (original.settings["task"], original.text) == ("embed", None)
    assert "takes no prompts" in " ".join(capsys.readouterr().err.split())
    with pytest.raises(UserError, match="has no tokenizer"):
        find_original(source, None, "image_text")
    tokenizer.save_pretrained(tmp_path)
    assert find_original(source, None, "embed").text is None


def test_a_siglip_saved_with_only_its_sentencepiece_file_drops_all_punctuation(tmp_path):
    from transformers.convert_slow_tokenizer import import_protobuf

    model, processor, _ = hub_models.image_text("Siglip")
    pieces = import_protobuf().ModelProto()
    for piece in ("<pad>", "</s>", "<unk>", "▁a", "▁red", "▁car", "van", "/", "▁ος"):
        pieces.pieces.add(piece=piece, score=-1)
    pieces.trainer_spec.unk_id = 2
    (tmp_path / "spiece.model").write_bytes(pieces.SerializeToString())
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "SiglipTokenizer"}')
    text = find_original(hub_models.save(tmp_path, model, processor), None, None).text
    assert text.tokenizer.encode(" A  <Red>, car/van! ΟΣ").ids == [3, 4, 5, 6, 8, 1]


@pytest.mark.parametrize("family", ["Siglip", "CLIP"])
def test_only_a_siglip_gets_lower_case_from_a_tokenizer_that_keeps_capitals(tmp_path, family):
    model, processor, tokenizer = hub_models.image_text(family)
    tokenizer.backend_tokenizer.normalizer = None  # as in Gemma's, which SigLIP 2 has
    source = hub_models.save(tmp_path, model, processor, tokenizer)
    encode = find_original(source, None, None).text.tokenizer.encode
    assert (encode("A Red CAR").ids == tokenizer("a red car").input_ids) == (family == "Siglip")


@pytest.mark.slow
def test_a_text_side_that_fails_still_leaves_an_embedder(tmp_path, run, capsys):
    model, processor, tokenizer = hub_models.image_text("Siglip")
    tokenizer.add_tokens(["red"])  # the model has no embedding for it
    source = hub_models.save(tmp_path / "source", model, processor, tokenizer)
    [result] = run(pack_model(source, "own", tmp_path, {}, target="gpu"), FRAMES[:1])
    assert len(result.embedding) == 16
    assert "takes no prompts" in " ".join(capsys.readouterr().err.split())
