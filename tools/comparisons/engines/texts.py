"""The workloads' text: public data from a folder, or without one made-up text."""

import json
import random
from pathlib import Path
from typing import Any

_WORDS = "the farmer sells each day seven of her eggs and buys three times more for how"


def _string(most: int) -> dict[str, Any]:
    return {"type": "string", "maxLength": most}


def _integer(most: int) -> dict[str, Any]:
    return {"type": "integer", "minimum": 0, "maximum": most}


_FIELDS = {
    "full_name": _string(40),
    "age": _integer(120),
    "city": _string(30),
    "occupation": _string(30),
    "employer": _string(40),
    "years_of_experience": _integer(80),
    "marital_status": {"enum": ["single", "married", "divorced", "widowed"]},
    "number_of_children": _integer(20),
    "has_driving_license": {"type": "boolean"},
    "hobby": _string(30),
}
RECORD_SCHEMA = {
    "type": "object",
    "properties": _FIELDS,
    "required": list(_FIELDS),
    "additionalProperties": False,
}
_ANA = ["Ana Silva", 41, "Porto", "nurse", "Harbour Clinic", 15, "married", 2, True, "sailing"]


def record_prompt(person: int) -> str:
    """The same instruction and worked example, and then a made-up person."""
    draw = random.Random(person)

    def pick(options: str) -> str:
        return draw.choice(options.split(","))

    return (
        "Turn each text into a JSON record.\n\n"
        "Text: Ana Silva, 41, has been a nurse for 15 years, now at Harbour Clinic in Porto. She "
        "is married with 2 children, drives, and enjoys sailing.\nJSON:\n"
        f"{json.dumps(dict(zip(_FIELDS, _ANA, strict=True)))}\n\n"
        f"Text: {pick('Mira,Helen,Yuki,Amara')} {pick('Novak,Brandt,Okafor,Larsen')}, "
        f"{draw.randint(30, 60)}, works as a {pick('teacher,pilot,chemist,baker')} at "
        f"{pick('Northwind,Blue Valley School,Atlas Works,Green Mill')} in "
        f"{pick('Oslo,Lagos,Kyoto,Denver')}, with {draw.randint(2, 10)} years of experience. She "
        f"is {pick('single,married,divorced,widowed')}, has {draw.randint(0, 3)} children, "
        f"{pick('drives,does not drive')}, and enjoys {pick('chess,hiking,painting,gardening')}."
        "\nJSON:\n"
    )


def _made_up(words: int, seed: int) -> str:
    return " ".join(random.Random(seed).choices(_WORDS.split(), k=words))


def _records(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


class Texts:
    """`problems` has questions with their answers, and `chats` a user's two turns."""

    def __init__(self, data: str) -> None:
        if not data:
            self.source = "generated, since no --data was given"
            self.problems = [(_made_up(60, i), _made_up(100, 100 + i)) for i in range(80)]
            self.chats = [(_made_up(65, i), _made_up(25, 100 + i)) for i in range(80)]
            return
        self.source = "GSM8K (OpenAI) and MT-Bench (LMSYS)"
        try:
            solved = _records(Path(data, "gsm8k/test.jsonl"))
            self.problems = [(each["question"], each["answer"]) for each in solved]
            asked = _records(Path(data, "mt-bench/question.jsonl"))
            self.chats = [(each["turns"][0], each["turns"][1]) for each in asked]
        except (LookupError, TypeError, ValueError) as error:
            raise OSError(f"{data} does not hold {self.source}: {error!r}") from None
        if min(len(self.problems), len(self.chats)) < 32:
            raise OSError(f"each file in {data} needs at least 32 records")

    def solved(self, count: int) -> str:
        return "".join(f"Question: {q}\nAnswer: {a}\n\n" for q, a in self.problems[:count])

    def asked(self, index: int) -> str:
        """A question that follows the worked examples."""
        return f"Question: {self.problems[8 + index][0]}\nAnswer:"
