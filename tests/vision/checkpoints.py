"""Checkpoints that take pictures, written by transformers, and its answers on them.

`python tests/vision/checkpoints.py FOLDER` writes a real SigLIP tower joined to SmolLM2.
"""

import argparse
import copy
import io
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers
from PIL import Image, ImageDraw

SIGLIP = "google/siglip-base-patch16-224"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"

# Each byte of text is one token, and these follow.
SPECIAL_TOKENS = ["<end>", "<start>", "<image>", "<video>"]
END_TOKEN, START_TOKEN, IMAGE_TOKEN, VIDEO_TOKEN = range(256, 260)
TOKENIZER_SIZE = 260

# Like published templates, it shows nothing of a content that is not a list of parts.
CHAT_TEMPLATE = """\
{%- for turn in messages %}
{{- '<start>' + turn['role'] + '\\n' }}
{%- for part in turn['content'] %}
{%- if part['type'] == 'text' %}{{ part['text'] }}
{%- elif part['type'] == 'image' %}{{ '<image>\\n' }}
{%- elif part['type'] == 'video' %}{{ '<video>\\n' }}
{%- endif %}
{%- endfor %}
{{- '<end>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<start>assistant\\n' }}{% endif %}"""

TEXT = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 128,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "intermediate_size": 136,
    "vocab_size": 272,
    "max_position_embeddings": 4096,
    "bos_token_id": None,
    "eos_token_id": END_TOKEN,
}
CLIP_TOWER = {
    "model_type": "clip_vision_model",
    "num_hidden_layers": 3,
    "hidden_size": 64,
    "num_attention_heads": 4,
    "intermediate_size": 104,
    "image_size": 84,
    "patch_size": 14,
}
# As in llava-interleave, the patches do not fill the picture.
SIGLIP_TOWER = CLIP_TOWER | {
    "model_type": "siglip_vision_model",
    "num_hidden_layers": 2,
    "hidden_size": 72,
    "num_attention_heads": 3,
    "image_size": 76,
    "vision_use_head": False,
}
GRIDS = [(1, 2), (2, 1), (2, 2), (3, 1), (1, 3)]

# The stored dtype, and the configuration. A picture is 36, 25 or up to 192 tokens, and a frame 9.
FAMILIES = {
    "llava": (torch.float16, {"model_type": "llava"}),
    "llava_siglip": (
        torch.bfloat16,
        {
            "model_type": "llava",
            "text_config": TEXT | {"model_type": "qwen2", "tie_word_embeddings": True},
            "vision_config": SIGLIP_TOWER,
            "vision_feature_layer": -1,
            "vision_feature_select_strategy": "full",
        },
    ),
    "llava_next": (
        torch.float32,
        {"model_type": "llava_next", "text_config": TEXT | {"model_type": "mistral"}},
    ),
    "llava_next_video": (
        torch.bfloat16,
        {"model_type": "llava_next_video", "video_token_index": VIDEO_TOKEN},
    ),
}


def byte_tokenizer():
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    core = tokenizers.Tokenizer(tokenizers.models.BPE({c: i for i, c in enumerate(alphabet)}, []))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    core.add_special_tokens(SPECIAL_TOKENS)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<end>")


def make_processor(config, tokenizer, chat_template):
    size = config.vision_config.image_size
    square = {"height": size, "width": size}
    cropped = {"size": {"shortest_edge": size}, "crop_size": square}
    clip = config.vision_config.model_type == "clip_vision_model"
    common = {
        "tokenizer": tokenizer,
        "chat_template": chat_template,
        "patch_size": config.vision_config.patch_size,
        "vision_feature_select_strategy": config.vision_feature_select_strategy,
        "num_additional_image_tokens": int(clip),
    }
    if config.model_type == "llava":
        pictures = (
            transformers.CLIPImageProcessor(**cropped)
            if clip
            else transformers.SiglipImageProcessor(size=square)
        )
        return transformers.LlavaProcessor(image_processor=pictures, **common)
    pictures = transformers.LlavaNextImageProcessor(
        image_grid_pinpoints=config.image_grid_pinpoints, **cropped
    )
    if config.model_type == "llava_next":
        return transformers.LlavaNextProcessor(image_processor=pictures, **common)
    clips = transformers.LlavaNextVideoVideoProcessor(**cropped)
    return transformers.LlavaNextVideoProcessor(
        image_processor=pictures, video_processor=clips, **common
    )


def randomise(model):
    """No norm or bias can go unnoticed, and a picture's rows weigh as much as those of text."""
    for name, weights in model.named_parameters():
        if weights.dim() == 1:
            torch.nn.init.normal_(weights, *((1, 0.3) if name.endswith("weight") else (0, 0.3)))
        elif "position_embedding" in name:
            torch.nn.init.normal_(weights, 0, 0.5)
        else:
            gain = 1.5 if "embed_tokens" in name or "lm_head" in name else 1
            torch.nn.init.normal_(weights, 0, gain * weights[0].numel() ** -0.5)


def write_checkpoint(family, folder, text=None, vision=None, **changes):
    """`text`, `vision` and `changes` alter text_config, vision_config and the level above them."""
    dtype, settings = FAMILIES[family]
    defaults = {"text_config": TEXT, "vision_config": CLIP_TOWER, "image_token_index": IMAGE_TOKEN}
    settings = copy.deepcopy(defaults | settings | changes)
    settings["text_config"] |= text or {}
    settings["vision_config"] |= vision or {}
    if settings["model_type"] != "llava":
        size = settings["vision_config"]["image_size"]
        settings.setdefault("image_grid_pinpoints", [[y * size, x * size] for y, x in GRIDS])
    config = transformers.AutoConfig.for_model(**settings)
    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(config)
    randomise(model)
    model.to(dtype).save_pretrained(folder)
    make_processor(config, byte_tokenizer(), CHAT_TEMPLATE).save_pretrained(folder)
    return folder


def join_siglip(folder, language_model=SMOLLM, tower=SIGLIP):
    """A real tower and a real language model with ChatML's tokens. The projector between them is
    random, so the arithmetic is that of a real model, but the answers ignore what is shown."""
    text = transformers.AutoModelForCausalLM.from_pretrained(language_model)
    vision = transformers.SiglipVisionModel.from_pretrained(tower)
    tokenizer = transformers.AutoTokenizer.from_pretrained(language_model)
    tokenizer.add_tokens(["<image>"], special_tokens=True)
    torch.manual_seed(0)
    text.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=64, mean_resizing=False)
    config = transformers.LlavaConfig(
        text_config=text.config.to_dict(),
        vision_config=vision.config.to_dict(),
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
        image_seq_length=(vision.config.image_size // vision.config.patch_size) ** 2,
        vision_feature_layer=-1,
        vision_feature_select_strategy="full",
    )
    with torch.device("meta"):
        model = transformers.LlavaForConditionalGeneration(config)
    model.model.vision_tower = vision
    model.model.language_model = text.model
    model.lm_head = text.lm_head
    for linear in model.model.multi_modal_projector.to_empty(device="cpu").children():
        if isinstance(linear, torch.nn.Linear):
            linear.reset_parameters()
    model.to(torch.bfloat16).save_pretrained(folder)
    template = CHAT_TEMPLATE.replace("<start>", "<|im_start|>").replace("<end>", "<|im_end|>")
    make_processor(config, tokenizer, template).save_pretrained(folder)
    return folder


def draw_picture(seed, width=120, height=90):
    """Coloured shapes, different for each seed."""
    generator = np.random.default_rng(seed)

    def colour():
        return tuple(generator.integers(256, size=3).tolist())

    picture = Image.new("RGB", (width, height), colour())
    canvas = ImageDraw.Draw(picture)
    for shape in [canvas.rectangle, canvas.ellipse] * 6:
        corners = np.sort(generator.integers((width, height), size=(2, 2)), axis=0)
        shape(corners.flatten().tolist(), fill=colour())
    return picture


def file_bytes(picture, kind="PNG"):
    file = io.BytesIO()
    picture.save(file, kind)
    return file.getvalue()


class Reference:
    """transformers on a checkpoint, in f32."""

    def __init__(self, folder):
        self.processor = transformers.AutoProcessor.from_pretrained(folder)
        self.model = transformers.AutoModelForImageTextToText.from_pretrained(
            folder, dtype=torch.float32, attn_implementation="eager"
        )

    def inputs(self, prompt, pictures=(), clips=()):
        """`prompt` has a placeholder for each picture and clip. A clip is a list of frames."""
        shown = {"images": list(pictures)} if pictures else {}
        if clips:
            shown["videos"] = [np.stack([np.asarray(frame) for frame in clip]) for clip in clips]
        return self.processor(text=prompt, return_tensors="pt", **shown)

    def logprobs(self, inputs, output):
        """For each token of `output`, the distribution that it is drawn from."""
        tokens = torch.cat([inputs["input_ids"], torch.tensor([output[:-1]], dtype=int)], dim=1)
        shown = {key: value for key, value in inputs.items() if key.startswith(("pixel", "image"))}
        with torch.no_grad():
            logits = self.model(input_ids=tokens, logits_to_keep=len(output), **shown).logits
        return logits[0].log_softmax(-1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=join_siglip.__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--language-model", default=SMOLLM)
    arguments = parser.parse_args()
    join_siglip(arguments.folder, arguments.language_model)
