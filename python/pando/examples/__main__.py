import argparse
import importlib
import sys
from pathlib import Path
from typing import Any

import pando
from pando.backends.grpc_channel import access_from_variables
from pando.examples import NAMES, judge, video


def _choose(parser: argparse.ArgumentParser, options: Any) -> tuple[Any, dict[str, Any]]:
    """The program and its arguments."""
    if (options.name == "video") != bool(options.video):
        parser.error("the example video needs --video, and no other takes it")
    if (options.image or options.essay) and not (options.name == "judge" and options.image):
        parser.error("--image is for the example judge, and --essay goes with it")
    if options.video:
        return video.video, {"clip": options.video}
    if options.image:
        essay = options.essay.read_text("utf-8-sig") if options.essay else judge.SAMPLE_ESSAY
        return judge.judge_essay, {"picture": options.image, "essay": essay}
    module = importlib.import_module(f"pando.examples.{options.name}")
    return getattr(module, options.name), module.SAMPLE


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m pando.examples", description="Runs an example on its sample, greedily."
    )
    parser.add_argument("name", choices=[*NAMES, "video"])
    parser.add_argument("--server", default="127.0.0.1:50051", help="a router's gRPC address")
    parser.add_argument("--compiled", action="store_true", help="run it in the cluster")
    parser.add_argument("--image", help="for judge: a picture's path or URL")
    parser.add_argument("--essay", type=Path, help="for judge: a text file about that picture")
    parser.add_argument("--video", help="for video: a clip's path or URL")
    options = parser.parse_args()
    try:
        program, arguments = _choose(parser, options)
        program = program.compile() if options.compiled else program
        with pando.Runtime(options.server, **access_from_variables()) as backend:
            result = program.run(
                **arguments, backend=backend, defaults={"temperature": 0}, stream=True
            )
            for piece in result.text_iter():
                print(piece, end="", flush=True)
            print(f"\n\n{result.usage}")
    except (pando.Error, OSError, UnicodeDecodeError) as error:
        sys.exit(f"\n{error}")


if __name__ == "__main__":
    main()
