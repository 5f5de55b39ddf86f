"""`framelane eval`: a served classifier's accuracy on a labelled dataset."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.progress import MofNCompleteColumn, Progress

from ...client import ServerError
from ...client.client import DEFAULT_URL
from ...client.http.retries import policy_for
from ...client.http.tokens import read_token
from ...common.console import note, progress, say_json
from ...common.errors import UserError
from ...common.output_files import OutputFiles
from ...evaluation import report, results_file
from ...evaluation.matching import Matching, match_labels
from ...evaluation.results_file import Record
from ...evaluation.scoring import Scorer
from ...media.datasets.catalogue import Catalogue
from ...media.datasets.sample import DatasetSample
from ...media.datasets.tables import read_lines
from ...media.images.bundles import natural_key
from ...media.threads import ordered_map
from ...wire import InputError, Notice, Options
from ...wire.options import STAGES
from ..flags import AsJson, Name, Token, TokenFile, Url, Workflow, with_options

_SPOT_CHECKS = 3


@with_options(
    "start",
    "end",
    "top_k",
    "threshold",
    "stream",
    "classes",
    "tile",
    "adaptive",
    "auto_rate",
    *STAGES,
)
def evaluate(
    name: Name,
    dataset: Annotated[list[str], typer.Argument(help="A folder, a list file, or tar shards")],
    *,
    out: Annotated[
        Path | None,
        typer.Option(
            help="The folder for results.jsonl and confusion.png",
            show_default="eval_results/NAME-DATASET",
        ),
    ] = None,
    root: Annotated[Path | None, typer.Option(help="Where a list file's paths start")] = None,
    label_key: Annotated[str, typer.Option(help="The label's column, or key in shards")] = "label",
    classes: Annotated[
        Path | None, typer.Option(help="The dataset's class names in the model's order, one a line")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Do not resume an earlier run")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Stop at a sample that fails")] = False,
    jobs: Annotated[int, typer.Option(min=1, max=64, help="Requests at a time")] = 4,
    url: Url = DEFAULT_URL,
    workflow: Workflow = False,
    token: Token = None,
    token_file: TokenFile = None,
    as_json: AsJson = False,
    options: Options,
) -> None:
    """Measure a served classifier's accuracy on labelled clips. Run it again to resume."""
    catalogue = Catalogue(dataset, root, label_key)
    names = [line.strip() for _, line in read_lines(classes)] if classes else None
    places = [os.path.abspath(place) for place in dataset]
    out = out or Path("eval_results", re.sub(r"[^\w.-]+", "_", f"{name}-{Path(places[0]).stem}"))
    path, picture = out / "results.jsonl", out / "confusion.png"
    with closing(Scorer(url, read_token(token, token_file), name, workflow, options)) as scorer:
        header = results_file.make_header(
            model=name,
            workflow=workflow,
            description=results_file.digest_model(scorer.about),
            identity=scorer.about.get("identity"),
            dataset=places,
            options=options.given(),
        )
        earlier = results_file.read_answers(path, header)
        out.mkdir(parents=True, exist_ok=True)
        outputs = OutputFiles([*places, *filter(None, [classes])], note)
        # read_answers has refused a results file that is not eval's, and the picture goes with it.
        results = outputs.add(path, "the results file", is_own=lambda _: True)
        confusion = outputs.add(picture, "the picture", is_own=lambda _: results.has_earlier)
        stamps, labels, fault = {}, set(), "it is empty"
        for sample in catalogue.samples():
            stamps[sample.name] = results_file.stamp(sample) if sample.name in earlier else ""
            labels |= {sample.label} if sample.label else set()
            if len(stamps) == 1:
                fault = f"{sample.name}: {sample.fault or 'it has no label; see --label-key'}"
        if not labels:
            raise UserError(f"no sample of {catalogue.title} can be used; {fault}")
        matching = match_labels(labels, _model_labels(scorer, catalogue), names)
        for remark in matching.notes:
            note(remark)
        kept = {
            key: record
            for key, record in earlier.items()
            if stamps.get(key) == record["stamp"]
            and matching.targets.get(record["label"]) == record["target"]
        }
        if fresh or not _still_answers_so(scorer, catalogue, kept):
            kept = {}
        if kept:
            note(f"resuming: {len(kept)} of {len(stamps)} samples are in {path}")

        records = list(kept.values())
        waiting = (sample for sample in catalogue.samples() if sample.name not in kept)
        with (
            Progress(
                *Progress.get_default_columns(), MofNCompleteColumn(), console=progress
            ) as bar,
            closing(ordered_map(partial(_judge, scorer, matching), waiting, jobs)) as answers,
        ):
            task = bar.add_task("evaluating", total=len(stamps), completed=len(kept))
            first = list(islice(answers, 1))  # nothing is replaced until there is an answer
            if not kept:
                confusion.put_aside()
            resumes_all = bool(kept) and len(kept) == len(earlier)
            results.write(results_file.to_lines(header, kept.values()), keep=not resumes_all)
            with results.text(append=True) as file:
                for record in chain(first, answers):
                    file.write(results_file.to_line(record))
                    file.flush()
                    records.append(record)
                    bar.advance(task)
                    if strict and "error" in record:
                        raise UserError(f"{record['sample']}: {record['error']['message']}")

    summary: dict[str, Any] = {"model": name, **report.summarise(records)}
    answered = summary["accuracy"] is not None
    summary |= {"resumed": len(kept), "results": str(path), "confusion": None}
    if answered:
        title = f"{name}: top-1 {summary['accuracy']:.1%} of {len(records) - summary['failed']}"
        confusion.write(report.draw_confusion(records, title))
        summary["confusion"] = str(picture)
    if as_json:
        say_json(json.dumps(summary))
    else:
        report.print_summary(summary)
    if not answered:
        record = records[0]
        raise UserError(f"every sample failed; {record['sample']}: {record['error']['message']}")


def _judge(scorer: Scorer, matching: Matching, sample: DatasetSample) -> Record:
    record: Record = {"sample": sample.name, "label": sample.label}
    target = matching.targets.get(sample.label or "")
    if sample.fault or target is None:
        cause = sample.fault or matching.faults.get(sample.label or "", "it has no label; add one")
        return record | {"error": Notice("bad_request", cause).to_dict()}
    stamp = results_file.stamp(sample)
    try:
        scores = scorer.scores(sample)
    except (InputError, ServerError) as error:
        if policy_for(error).fatal:
            raise UserError(f"{error}. The same command resumes from here") from None
        return record | {"error": Notice(error.code, error.message, error.node).to_dict()}
    ranked = list(scores)
    return record | {
        "target": target,
        "rank": ranked.index(target) + 1 if target in scores else None,
        "top": [{"label": label, "score": round(scores[label], 6)} for label in ranked[:5]],
        "stamp": stamp,
    }


def _model_labels(scorer: Scorer, catalogue: Catalogue) -> Sequence[str]:
    if labels := scorer.about.get("labels"):
        return list(labels)
    # A model that does not list its classes shows them in an answer.
    cause = None
    for sample in catalogue.samples():
        try:
            return sorted(scorer.scores(sample), key=natural_key)
        except InputError as error:
            cause = cause or f"{sample.name}: {error}"
    raise UserError(f"every sample failed; {cause}")


def _still_answers_so(scorer: Scorer, catalogue: Catalogue, kept: Mapping[str, Record]) -> bool:
    """Ask again about the closest calls, since the stored results may name no identity."""
    unsure = sorted(kept, key=lambda key: kept[key]["top"][0]["score"])[:_SPOT_CHECKS]
    agreed = 0
    for sample in catalogue.samples() if unsure else ():
        if sample.name in unsure:
            with suppress(InputError):
                now, then = scorer.scores(sample), kept[sample.name]["top"]
                agreed += all(abs(now.get(e["label"], 0) - e["score"]) < 1e-3 for e in then)
    return agreed == len(unsure)
