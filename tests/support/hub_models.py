"""Tiny Hugging Face models with random weights, built from their configs."""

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
    model = kind(kind.config_class(**settings)).eval()
    with torch.no_grad():
        for weight in model.parameters():
            weight += torch.randn_like(weight) * (0.1 if weight.ndim < 4 else 0.02)
    return model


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
