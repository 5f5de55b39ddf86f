"""Tiny Hugging Face models with random weights, built from their configs."""

import copy

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

LAYERS = {
    "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2,
}  # fmt: skip
VISION = LAYERS | {"image_size": 32, "patch_size": 16}
SQUARE = {"height": 32, "width": 32}
TEXT_LENGTH = 32


def build(name, **settings):
    """The model of the class `name`. Its weights are spread wide, so that its inputs matter."""
    torch.manual_seed(0)
    kind = getattr(transformers, name)
    model = kind(kind.config_class(**copy.deepcopy(settings))).eval()
    with torch.no_grad():
        for weight in model.parameters():
            weight += torch.randn_like(weight) * (0.1 if weight.ndim < 4 else 0.02)
        # Untrained batch norms would let the signal die away, so they see one batch.
        if norms := [part for part in model.modules() if isinstance(part, torch.nn.BatchNorm2d)]:
            for norm in norms:
                norm.train().momentum = 1.0
            model(torch.nn.functional.interpolate(torch.rand(32, 3, 2, 2), 64, mode="bilinear"))
    return model.eval()


def save(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return str(folder)


def byte_tokenizer(gives_mask):
    """One token for each byte of the text in lower case, and then an end token."""
    names = ["<pad>", "<end>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    plain = Tokenizer(models.BPE({name: number for number, name in enumerate(names)}, []))
    plain.normalizer, plain.decoder = normalizers.Lowercase(), decoders.ByteLevel()
    plain.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    plain.post_processor = processors.TemplateProcessing("$A <end>", special_tokens=[("<end>", 1)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=plain,
        pad_token="<end>",
        eos_token="<end>",
        model_max_length=TEXT_LENGTH,
        model_input_names=["input_ids", *["attention_mask"] * gives_mask],
    )


def image_text(family):
    """The model, image processor and tokenizer of a "Siglip" or a "CLIP"."""
    text = LAYERS | {"vocab_size": 258, "max_position_embeddings": TEXT_LENGTH}
    text |= {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 1}
    if family == "CLIP":
        model = build("CLIPModel", text_config=text, vision_config=VISION, projection_dim=8)
        processor = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=SQUARE)
    else:
        model = build("SiglipModel", text_config=text, vision_config=VISION)
        processor = transformers.SiglipImageProcessor(size=SQUARE)
        model.logit_scale.data.fill_(1.5)
        model.logit_bias.data.fill_(-0.7)
    return model, processor, byte_tokenizer(gives_mask=family == "CLIP")


def tiny(name, **changes):
    """The model of the class `name`, and its processor. `changes` go into its config."""
    settings, processor, sizes = _CASES[name]
    return build(name, **settings | changes), getattr(transformers, processor)(**sizes)


_CROPPED = {"size": {"shortest_edge": 32}, "crop_size": SQUARE}
_CLASSIFIER = VISION | {"num_labels": 3}
_DETECTOR = {
    "encoder_in_channels": [8, 8, 8], "encoder_hidden_dim": 16, "encoder_ffn_dim": 16,
    "encoder_attention_heads": 2, "d_model": 16, "decoder_in_channels": [16, 16, 16],
    "decoder_ffn_dim": 16, "decoder_layers": 2, "decoder_attention_heads": 2, "num_queries": 5,
    "num_labels": 3,
}  # fmt: skip
_STAGES = {"out_indices": [2, 3, 4], "hidden_sizes": [8] * 4, "depths": [1] * 4}
_RESNET = _STAGES | {"model_type": "rt_detr_resnet", "embedding_size": 8, "layer_type": "basic"}
_HGNET = _STAGES | {
    "model_type": "hgnet_v2", "stem_channels": [3, 8, 8], "stage_in_channels": [8] * 4,
    "stage_mid_channels": [8] * 4, "stage_out_channels": [8] * 4, "stage_num_blocks": [1] * 4,
    "stage_numb_of_layers": [1] * 4,
}  # fmt: skip
_DETECTOR_SIZE = {"size": {"height": 64, "width": 64}}

# For each class: its config, its processor's class, and that one's arguments.
_CASES = {
    "CLIPVisionModel": (VISION, "CLIPImageProcessor", _CROPPED),
    "CLIPVisionModelWithProjection": (
        VISION | {"projection_dim": 8}, "CLIPImageProcessor", _CROPPED,
    ),
    "SiglipVisionModel": (VISION, "SiglipImageProcessor", {"size": SQUARE}),
    "BeitModel": (VISION, "BeitImageProcessor", {"size": SQUARE, "do_center_crop": False}),
    "ViTForImageClassification": (_CLASSIFIER, "ViTImageProcessor", {"size": SQUARE}),
    "SwinForImageClassification": (
        {"image_size": 32, "embed_dim": 8, "depths": [2], "num_heads": [2], "window_size": 4},
        "ViTImageProcessor", {"size": SQUARE},
    ),
    "MobileViTForImageClassification": (
        {"image_size": 32, "hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7, "num_labels": 3,
         "num_attention_heads": 2, "initializer_range": 0.3},
        "MobileViTImageProcessor", {"size": {"shortest_edge": 36}, "crop_size": SQUARE},
    ),
    "SegformerForSemanticSegmentation": (
        {"hidden_sizes": [8] * 4, "depths": [1] * 4, "num_attention_heads": [1] * 4,
         "decoder_hidden_size": 8, "num_labels": 3},
        "SegformerImageProcessor", {"size": SQUARE},
    ),
    "YolosForObjectDetection": (
        _CLASSIFIER | {"image_size": [64, 96], "num_detection_tokens": 5},
        "YolosImageProcessor", {"size": {"shortest_edge": 64, "longest_edge": 128}},
    ),
    "RTDetrForObjectDetection": (
        _DETECTOR | {"backbone_config": _RESNET}, "RTDetrImageProcessor", _DETECTOR_SIZE,
    ),
    "DFineForObjectDetection": (
        _DETECTOR | {"backbone_config": _HGNET}, "RTDetrImageProcessor", _DETECTOR_SIZE,
    ),
    "VideoMAEForVideoClassification": (
        _CLASSIFIER | {"num_frames": 2}, "VideoMAEImageProcessor", _CROPPED,
    ),
    "VJEPA2ForVideoClassification": (
        {"crop_size": 32, "frames_per_clip": 2, "hidden_size": 24, "num_attention_heads": 2,
         "num_hidden_layers": 1, "pred_hidden_size": 24, "pred_num_attention_heads": 2,
         "pred_num_hidden_layers": 1, "num_pooler_layers": 1, "num_labels": 3},
        "VJEPA2VideoProcessor", {"crop_size": 32},
    ),
}  # fmt: skip
