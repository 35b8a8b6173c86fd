"""Draws the pictures and clips that tests use. Other folders import it as `media.pictures`."""

import functools
import io
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw


def draw(width=160, height=120, seed=0):
    """An RGB picture with gradients, hard edges and grain. Each seed gives another."""
    random = np.random.default_rng(seed)
    corners = Image.fromarray(random.integers(0, 256, (3, 3, 3), dtype=np.uint8))
    picture = corners.resize((width, height), Image.Resampling.BILINEAR)
    pen = ImageDraw.Draw(picture)
    for shape in [pen.ellipse, pen.rectangle] * 3:
        left, right = sorted(random.integers(0, width, 2))
        top, bottom = sorted(random.integers(0, height, 2))
        shape([left, top, right, bottom], fill=tuple(random.integers(0, 256, 3)))
    grain = random.integers(-12, 13, (height, width, 3), dtype=np.int16)
    return Image.fromarray((np.asarray(picture) + grain).clip(0, 255).astype(np.uint8))


def encode(picture, format="PNG", **options):
    """The bytes of a file. The options are Pillow's."""
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()


def draw_frames(count=12, width=64, height=48, seed=0):
    """[frame][y][x][channel]. No two frames are alike."""
    return np.stack([draw(width, height, seed * 1000 + i) for i in range(count)])


@functools.cache
def ffmpeg():
    """The program's path. Put its folder on the PATH of a worker that is to take clips."""
    command = [Path(__file__).parents[2] / "tools/with", "video", "sh", "-c", "command -v ffmpeg"]
    return Path(subprocess.check_output(command, text=True).strip())


def run_ffmpeg(*arguments, input=b""):
    command = [ffmpeg(), "-loglevel", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, input=input, stdout=subprocess.PIPE, check=True).stdout


def encode_clip(frames, suffix="mp4", options=("-c:v", "libx264rgb", "-qp", "0")):
    """The bytes of a file with 10 frames a second. By default it loses nothing."""
    _, height, width, _ = frames.shape
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{width}x{height}", "-r", 10, "-i", "-"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"clip.{suffix}"
        run_ffmpeg(*source, *options, path, input=frames.tobytes())
        return path.read_bytes()


def sampled(frames, count=8):
    """The frames that transformers' video processors take of a clip."""
    from transformers import LlavaNextVideoVideoProcessor
    from transformers.video_utils import VideoMetadata

    metadata = VideoMetadata(total_num_frames=len(frames))
    return frames[LlavaNextVideoVideoProcessor().sample_frames(metadata, count).numpy()]
