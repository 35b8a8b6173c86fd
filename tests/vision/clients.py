"""What the tests of the router's picture inputs share."""

import base64
import contextlib
import io

import anthropic
import grpc
import openai
from vision.checkpoints import draw_picture, file_bytes


def encoded(data):
    return base64.b64encode(data).decode()


def data_url(data, media_type="image/png"):
    return f"data:{media_type};base64,{encoded(data)}"


def png(seed, *size):
    return file_bytes(draw_picture(seed, *size))


def gif(frames):
    file = io.BytesIO()
    frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=100)
    return file.getvalue()


def text_part(text, **more):
    return {"type": "text", "text": text, **more}


def image_part(source, **more):
    url = source if isinstance(source, str) else data_url(source)
    return {"type": "image_url", "image_url": {"url": url}, **more}


def video_part(source, **options):
    url = source if isinstance(source, str) else data_url(source, "video/mp4")
    return {"type": "video_url", "video_url": {"url": url, **options}}


def user(*parts):
    return {"role": "user", "content": [text_part(p) if isinstance(p, str) else p for p in parts]}


def openai_client(router):
    return openai.OpenAI(base_url=router.url + "/v1", api_key="unused", max_retries=0)


def anthropic_client(router):
    return anthropic.Anthropic(base_url=router.url, api_key="unused", max_retries=0)


@contextlib.contextmanager
def inference(router):
    """Needs the `stubs` fixture."""
    from pando.v1 import inference_pb2_grpc

    with grpc.insecure_channel(router.address) as channel:
        yield inference_pb2_grpc.InferenceStub(channel)


def refusal(response):
    assert response.status_code == 400, response.text
    return response.json()["error"]["message"]


def stand_in(folder, name="scripted", fingerprint=1, **text):
    """A scripted group that describes itself with a checkpoint's files. Needs `stubs`."""
    from router.scripted_group import ScriptedGroup

    files = {
        "tokenizer": (folder / "tokenizer.json").read_text(),
        "tokenizer_config": (folder / "tokenizer_config.json").read_text(),
        "chat_template": (folder / "chat_template.jinja").read_text(),
    }
    group = ScriptedGroup(fingerprint, {k: v.encode() for k, v in (files | text).items()})
    group.description.model = name
    group.description.vocabulary_size = 1000
    for path in [folder / "config.json", *folder.glob("*processor_config.json")]:
        group.description.processor_files[path.name] = path.read_bytes()
    return group
