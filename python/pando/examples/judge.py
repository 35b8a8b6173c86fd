"""Checks that an answer is relevant, judges three sides of it at once, and merges a grade.

`judge_essay` does so for an essay about a picture, which all of its calls share.
"""

import pando

RUBRIC = """\
You grade a student's answer. Correctness: every step follows, and the result is right. \
Completeness: nothing that was asked for is left out. Clarity: another student could follow it. \
Give an A if all three hold, a B or a C if one or two fall short, and a D if none holds or the \
answer is not about the question."""
ASPECTS = ("correctness", "completeness", "clarity")
GRADE = r'\{"summary": "[A-Za-z ,]{1,60}\.", "grade": "[ABCD]"\}'
SAMPLE = {
    "question": "A hall has 9 rows of 14 chairs. 30 are taken. How many are free?",
    "answer": "There are 9 * 14 = 126 chairs, so 126 - 30 = 96 are free.",
}
SAMPLE_ESSAY = (
    "The eye goes first to the middle, where the colours are strongest, and then outwards."
)


@pando.function
def judge(s: pando.State, question: str, answer: str, picture: str | bytes | None = None) -> None:
    s += pando.system(RUBRIC)
    with s.user():
        if picture is not None:
            s += pando.image(picture)
        s += f"Question: {question}\nAnswer: {answer}\n\nIs the answer about the question?"
    s += pando.assistant(pando.select("relevant", ["Yes", "No"]))

    forks = s.fork(len(ASPECTS))
    for f, aspect in zip(forks, ASPECTS, strict=True):
        f += pando.user(f"Judge its {aspect} in one sentence.")
        f += pando.assistant(pando.gen("judgment", max_tokens=32, stop="\n"))
    forks.join()

    with s.user():
        for f, aspect in zip(forks, ASPECTS, strict=True):
            s += f"On {aspect}: {f['judgment']}\n"
        s += "Sum these up and give the grade, as JSON."
    s += pando.assistant(pando.gen("grade", regex=GRADE))


@pando.function
def judge_essay(s: pando.State, picture: str | bytes, essay: str) -> None:
    judge(s, "Write a short essay about this picture.", essay, picture)
