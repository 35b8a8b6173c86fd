"""transformers as a server of questions about a picture, and a checkpoint to ask them of."""

import io
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image

_LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MADE_UP_MODEL = f"{_LANGUAGE_MODEL}, behind a random SigLIP-base at 384 pixels and projector"
_CHAT_TEMPLATE = (
    "<|im_start|>user\n<image>\n{{ messages[0].content[1].text }}<|im_end|>\n"
    "<|im_start|>assistant\n{{ '' }}"
)


def write_made_up_model(folder: Path) -> None:
    """A picture is 576 tokens, as in LLaVA-1.5."""
    torch.manual_seed(0)
    text = transformers.AutoModelForCausalLM.from_pretrained(_LANGUAGE_MODEL)
    tokenizer = transformers.AutoTokenizer.from_pretrained(_LANGUAGE_MODEL)
    tokenizer.add_tokens(["<image>"], special_tokens=True)
    text.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    config = transformers.LlavaConfig(
        text_config=text.config,
        vision_config=transformers.SiglipVisionConfig(image_size=384, vision_use_head=False),
        image_token_index=len(tokenizer) - 1,
        vision_feature_layer=-1,
        vision_feature_select_strategy="full",
    )
    model = transformers.LlavaForConditionalGeneration(config)
    model.model.language_model, model.lm_head = text.model, text.lm_head
    model.to(torch.bfloat16).save_pretrained(folder)
    transformers.LlavaProcessor(
        transformers.SiglipImageProcessor(size={"height": 384, "width": 384}),
        tokenizer,
        patch_size=16,
        vision_feature_select_strategy="full",
        chat_template=_CHAT_TEMPLATE,
    ).save_pretrained(folder)


def _matmul_seconds(dtype: torch.dtype) -> float:
    rows, weights = torch.randn(256, 768).to(dtype), torch.randn(1536, 768).to(dtype)
    times = []
    for _ in range(4):
        start = time.perf_counter()
        torch.nn.functional.linear(rows, weights)
        times.append(time.perf_counter() - start)
    return min(times)


class Transformers:
    """In the type whose matmuls are fastest here, since they take nearly all of its time."""

    def __init__(self, model: str, threads: int) -> None:
        torch.set_num_threads(threads)
        self.dtype = min([torch.float32, torch.bfloat16, torch.float16], key=_matmul_seconds)
        self._processor: Any = transformers.AutoProcessor.from_pretrained(model)
        tokenizer = self._processor.tokenizer
        tokenizer.padding_side = "left"
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        self._model: Any = transformers.AutoModelForImageTextToText.from_pretrained(
            model, dtype=self.dtype, attn_implementation="sdpa"
        )
        # Greedy, and with no end token.
        self._model.generation_config = transformers.GenerationConfig(
            pad_token_id=tokenizer.pad_token_id
        )

    def prompt(self, question: str) -> str:
        parts = [{"type": "image"}, {"type": "text", "text": question}]
        chat = [{"role": "user", "content": parts}]
        return str(self._processor.apply_chat_template(chat, add_generation_prompt=True))

    def answer(self, file: bytes, prompts: Sequence[str], new_tokens: int, batch: int) -> Any:
        """Log-probabilities, as [prompt][step][token], along its own greedy answers."""
        picture = Image.open(io.BytesIO(file)).convert("RGB")
        answers = []
        for first in range(0, len(prompts), batch):
            texts = list(prompts[first : first + batch])
            inputs = self._processor(
                text=texts, images=[picture] * len(texts), padding=True, return_tensors="pt"
            )
            with torch.inference_mode():
                output = self._model.generate(
                    **inputs.to(self.dtype),
                    max_new_tokens=new_tokens,
                    output_logits=True,
                    return_dict_in_generate=True,
                )
            answers.append(torch.stack(output.logits, dim=1))
        return torch.cat(answers).float().log_softmax(-1)
