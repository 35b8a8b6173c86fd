"""Times decoding, prefill, chats and programs, beside llama.cpp, OpenVINO and transformers."""

import argparse
import contextlib
import os
from dataclasses import asdict
from pathlib import Path

from tools.comparisons.arguments import positive
from tools.comparisons.engines.ceilings import ceilings, measure_limits
from tools.comparisons.engines.engine import Engine, Setup
from tools.comparisons.engines.figures import Result, figures
from tools.comparisons.engines.hosted import OpenVino, Transformers
from tools.comparisons.engines.llama_cpp import LlamaCpp
from tools.comparisons.engines.pando_engine import Pando, run_pando
from tools.comparisons.engines.race import Entrant, race
from tools.comparisons.engines.runner import Runner
from tools.comparisons.engines.texts import Texts
from tools.comparisons.engines.trials import Trials
from tools.comparisons.engines.workloads import MEASURES, PROGRAMS, Workloads
from tools.comparisons.report import Report

_ENGINES: dict[str, type[Engine]] = {e.name: e for e in (Pando, LlamaCpp, OpenVino, Transformers)}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a hub id or a folder")
    add("--data", default=os.environ.get("PANDO_DATA", ""), help="as for `pando bench`")
    add("--engines", nargs="+", choices=list(_ENGINES), default=list(_ENGINES))
    add("--bits", nargs="+", type=int, choices=[16, 8], default=[16, 8], help="of the weights")
    add("--measures", nargs="+", choices=[*MEASURES, *PROGRAMS], default=list(MEASURES))
    add("--repeats", type=positive, default=3, help="default 3")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="for each engine")
    add("--retune", action="store_true", help="try the peers' settings again")


def _folder(model: str) -> Path:
    found = model if Path(model).is_dir() else run_pando("pull", f"--model={model}").strip()
    for name in ("config.json", "tokenizer.json"):
        if not Path(found, name).exists():
            raise OSError(f"model {model} has no {name}")
    return Path(found).resolve()


def _tuned(engine: Engine, bits: int, workload: str, trials: Trials) -> Result:
    if lack := engine.lacks(bits, workload):
        return Result(engine.name, bits, workload, note=lack)
    return Result(engine.name, bits, workload, **trials.choose(engine, bits, workload))


def _race(
    engines: list[Engine], results: list[Result], workloads: Workloads, repeats: int
) -> list[Entrant]:
    with contextlib.ExitStack() as stack:
        entrants = []
        for engine, result in zip(engines, results, strict=True):
            if not result.note:
                runner = Runner(
                    engine, result.bits, workloads.get(result.workload), result.settings
                )
                stack.callback(runner.close)
                result.options = runner.options
                entrants.append(Entrant(runner, result))
        race(entrants, workloads, repeats)
    return entrants


def run(arguments: argparse.Namespace) -> Report:
    # These take seconds to import, which --help should not.
    from transformers import AutoModelForCausalLM, AutoTokenizer, logging

    from tools.comparisons.engines.agreement import LEAST_AGREEMENT, Reference

    texts = Texts(arguments.data)
    setup = Setup(_folder(arguments.model), arguments.threads)
    engines = [kind(setup) for name, kind in _ENGINES.items() if name in arguments.engines]
    names = dict.fromkeys(w for m in arguments.measures for w in MEASURES.get(m, (m,)))
    precisions = [bits for bits in (16, 8) if bits in arguments.bits]
    tokenizer = AutoTokenizer.from_pretrained(setup.model)
    workloads = Workloads(tokenizer, texts)
    trials = Trials(workloads, arguments.retune)
    report = Report(
        "engines",
        {"model": arguments.model, "prompts": texts.source}
        | {"threads": str(setup.threads), "repeats": str(arguments.repeats)}
        | {engine.name: engine.version() for engine in engines}
        | {name: workloads.get(name).description for name in names},
    )

    races = [
        [_tuned(e, bits, name, trials) for e in engines] for name in names for bits in precisions
    ]
    limits = measure_limits(setup) if names.keys() & {"decode", "prefill"} else {}
    entrants = [e for each in races for e in _race(engines, each, workloads, arguments.repeats)]

    logging.disable_progress_bar()
    model = AutoModelForCausalLM.from_pretrained(setup.model, dtype="float32")
    reference = Reference(model, tokenizer)
    for entrant in entrants:
        result = entrant.result
        result.agreement = reference.agreement(entrant.first_answers)
        if result.agreement is not None and result.agreement < LEAST_AGREEMENT:
            report.failures.append(
                f"{result.engine} at {result.bits} bits gave wrong answers in {result.workload}: "
                f"only {result.agreement:.0%} agree with the reference"
            )

    results = [result for each in races for result in each]
    report.samples |= figures(results, ceilings(model, limits) if limits else None)
    report.samples |= {name: [value] for name, value in limits.items()}
    if agreements := [r.agreement for r in results if r.agreement is not None]:
        report.samples["least_agreement"] = [min(agreements)]
    report.samples["most_idle_cpu_share"] = [max(r.others_cpu_share for r in results)]
    report.notes = [f"{r.engine}, {r.bits} bits, {r.workload}: {r.note}" for r in results if r.note]
    report.results = [asdict(result) for result in results]
    return report
