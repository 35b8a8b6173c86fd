"""Sampling frames with the real ffmpeg."""

import random

import numpy as np
import pytest
from media.pictures import draw_frames, encode, encode_clip, run_ffmpeg, sampled
from media_probe import RefusedError
from PIL import Image

FRAMES = draw_frames(30)
H264 = ("-c:v", "libx264", "-pix_fmt", "yuv420p", "-bf", 2)


@pytest.fixture
def rewrite(tmp_path):
    """`rewrite(clip, input_options, output_options)` gives another clip, by way of ffmpeg."""

    def run(clip, before, after, suffix="mp4"):
        (tmp_path / "source").write_bytes(clip)
        run_ffmpeg(*before, "-i", tmp_path / "source", *after, tmp_path / f"target.{suffix}")
        return (tmp_path / f"target.{suffix}").read_bytes()

    return run


@pytest.fixture
def every_frame(rewrite):
    def run(clip):
        raw = rewrite(clip, [], ["-fps_mode", "passthrough", "-pix_fmt", "rgb24"], "rgb")
        return np.frombuffer(raw, np.uint8).reshape(-1, *FRAMES.shape[1:])

    return run


@pytest.mark.parametrize(("total", "count"), [(30, 8), (30, 1), (8, 8), (30, 22), (130, 64)])
def test_frames_are_those_that_transformers_takes(video_probe, total, count):
    frames = draw_frames(total, 16, 16)
    taken = video_probe.frames(encode_clip(frames), count)
    np.testing.assert_array_equal(taken, sampled(frames, count))


def test_a_short_clip_repeats_frames(video_probe):
    taken = video_probe.frames(encode_clip(FRAMES[:3]))
    np.testing.assert_array_equal(taken, FRAMES[[0, 0, 0, 1, 1, 1, 2, 2]])


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("mp4", (*H264, "-movflags", "frag_keyframe+empty_moov")),
        ("mp4", ("-f", "lavfi", "-i", "sine=d=3", "-map", "1", "-map", "0", *H264)),
        ("mov", ("-c:v", "libx265", "-pix_fmt", "yuv420p10le", "-x265-params", "log-level=0")),
        ("mkv", (*H264, "-vf", "setpts=N*N/TB/10", "-fps_mode", "passthrough")),
        ("mkv", ("-c:v", "libaom-av1", "-usage", "realtime", "-pix_fmt", "yuv420p")),
        ("webm", ("-c:v", "libvpx-vp9", "-deadline", "realtime", "-live", 1)),
        ("avi", ("-c:v", "mpeg4", "-bf", 2)),
        ("gif", ()),
    ],
    ids=["fragments", "sound", "hevc-10-bit", "uneven-rate", "av1", "live-webm", "avi", "gif"],
)
def test_clips_as_people_have_them(video_probe, every_frame, suffix, options):
    clip = encode_clip(FRAMES, suffix, options)
    np.testing.assert_array_equal(video_probe.frames(clip), sampled(every_frame(clip)))


def test_a_trimmed_clip_starts_where_it_was_cut(video_probe, rewrite):
    trimmed = rewrite(encode_clip(FRAMES), ["-ss", 1.2], ["-c", "copy"])
    np.testing.assert_array_equal(video_probe.frames(trimmed), sampled(FRAMES[12:]))


def test_packets_that_give_no_frame_do_not_count(video_probe, rewrite, every_frame):
    # In open groups, the frames just before a key frame refer to the group that is cut off.
    groups = "keyint=10:open-gop=1:b-adapt=0:bframes=3:scenecut=0"
    whole = encode_clip(FRAMES, "mkv", (*H264, "-bf", 3, "-x264-params", groups))
    clip = rewrite(whole, [], ["-c", "copy", "-bsf:v", r"noise=drop=lt(n\,9)"], "mkv")
    frames = every_frame(clip)
    assert len(frames) == 20
    np.testing.assert_array_equal(video_probe.frames(clip, 20), frames)


def test_a_phones_rotation_is_applied(video_probe, rewrite):
    turned = rewrite(encode_clip(FRAMES), ["-display_rotation", 90], ["-c", "copy"])
    expected = np.rot90(sampled(FRAMES), axes=(1, 2))
    np.testing.assert_array_equal(video_probe.frames(turned), expected)


def test_frames_that_change_size_are_still_taken_evenly(video_probe, rewrite):
    greys = np.arange(16, dtype=np.uint8) * 15
    halves = [
        encode_clip(np.tile(part.reshape(-1, 1, 1, 1), (1, side, side, 3)), "h264", H264)
        for part, side in [(greys[:8], 32), (greys[8:], 64)]
    ]
    clip = rewrite(b"".join(halves), ["-f", "h264"], ["-c", "copy"], "avi")
    np.testing.assert_allclose(video_probe.frames(clip).mean((1, 2, 3)), greys[::2], atol=4)


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("mp4", H264),
        ("mp4", (*H264, "-movflags", "faststart")),
        ("mkv", H264),
        ("mkv", (*H264, "-live", 1)),
        ("avi", H264),
        ("gif", ()),
    ],
)
def test_a_truncated_clip_is_refused_without_ffmpeg(probe, suffix, options):
    clip = encode_clip(FRAMES, suffix, options)
    for length in (len(clip) // 2, len(clip) - 20):
        with pytest.raises(RefusedError, match=r"INVALID_ARGUMENT: .* file is truncated"):
            probe.frames(clip[:length])


def test_refusals_name_the_cause(video_probe):
    clip = encode_clip(FRAMES, options=H264)
    middle = len(clip) // 3
    run_ffmpeg("-f", "lavfi", "-i", "sine=d=1", "-f", "mp4", video_probe.file)
    sound = video_probe.file.read_bytes()
    dots = np.zeros((20_001, 2, 2, 3), np.uint8)
    for data, cause in [
        (b"", "the clip is empty"),
        (clip + bytes(32 << 20), "the limit is 33,554,432"),
        (b"#EXTM3U\n#EXTINF:1,\nother.mp4\n", "format is a playlist"),
        (b"ffconcat version 1.0\nfile other.mp4\n", "format is a playlist"),
        (sound, "no video stream"),
        (clip[:middle] + bytes(3000) + clip[middle + 3000 :], "the clip is corrupt"),
        (encode(Image.new("1", (4096, 2400)), "GIF"), "4,096 x 2,400 pixels, but the limit"),
        (encode(Image.new("1", (5000, 5000)), "GIF"), "limit .* 9,437,184"),
        (encode_clip(dots, "mov", ("-c:v", "rawvideo")), "more than 20,000 frames"),
    ]:
        with pytest.raises(RefusedError, match=f"INVALID_ARGUMENT: .*{cause}"):
            video_probe.frames(data)


def test_damaged_clips_give_frames_or_a_refusal(video_probe):
    seeded = random.Random(0)
    frames = FRAMES[:4, :16, :16]
    clips = [encode_clip(frames, suffix, H264) for suffix in ("mp4", "mkv", "avi")]
    clips.append(encode_clip(frames, "gif", ()))
    outcomes = set()
    for _ in range(20):
        clip = bytearray(seeded.choice(clips))
        for _ in range(seeded.choice([1, 20])):
            clip[seeded.randrange(len(clip))] = seeded.randrange(256)
        try:
            outcomes.add(len(video_probe.frames(clip)))
        except RefusedError as error:
            outcomes.add(str(error).split(":")[0])
    assert outcomes == {8, "INVALID_ARGUMENT"}
