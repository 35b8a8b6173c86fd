"""Asks three questions about a clip at once, and sums them up. The clip is computed once."""

import pando

QUESTIONS = ("What is in it?", "What changes from its start to its end?", "Where was it taken?")


@pando.function
def video(s: pando.State, clip: str | bytes, frames: int = 8) -> None:
    s += pando.user(pando.video(clip, frames=frames) + "Is this filmed or animated?")
    s += pando.assistant(pando.select("kind", ["Filmed", "Animated"]))

    forks = s.fork(len(QUESTIONS))
    for f, question in zip(forks, QUESTIONS, strict=True):
        f += pando.user(question)
        f += pando.assistant(pando.gen("answer", max_tokens=32, stop="\n"))
    forks.join()

    with s.user():
        for f, question in zip(forks, QUESTIONS, strict=True):
            s += f"{question} {f['answer']}\n"
        s += "Give the clip a title."
    s += pando.assistant(pando.gen("title", max_tokens=12, stop="\n"))
