"""`framelane eval`: a classifier's accuracy, or a detector's mAP, on a labelled dataset."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Annotated

import typer

from ...client.client import DEFAULT_URL, open_client
from ...client.jobs.runner import JobModel
from ...common.console import say_json
from ...common.errors import UserError
from ...evaluation import report
from ...evaluation.classification import evaluate_classifier
from ...evaluation.settings import EvalSettings
from ...wire import Options
from ...wire.options import STAGES
from ..flags import AsJson, Name, Token, TokenFile, Url, Workflow, with_options


@with_options(
    "start",
    "end",
    "stream",
    "classes",
    "adaptive",
    "auto_rate",
    *STAGES,
)
def evaluate(
    name: Name,
    dataset: Annotated[
        list[str],
        typer.Argument(
            help="A folder, list file or tar shards. For a detector, COCO JSON or data.yaml"
        ),
    ],
    *,
    out: Annotated[
        Path | None,
        typer.Option(
            help="The folder for results.jsonl and any confusion.png",
            show_default="eval_results/NAME-DATASET",
        ),
    ] = None,
    root: Annotated[Path | None, typer.Option(help="Where the dataset's paths start")] = None,
    split: Annotated[str | None, typer.Option(help="The images of a data.yaml, if not val")] = None,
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
    """Measure a classifier's accuracy or a detector's mAP. Run it again to resume."""
    from ...evaluation.detection import SUFFIXES, evaluate_detector

    place = Path(os.path.abspath(dataset[0]))
    has_boxes = place.suffix.lower() in SUFFIXES and not place.is_dir()
    # Most such files have one of a few names.
    stem = f"{place.parent.name}-{place.stem}-{split or ''}".strip("-") if has_boxes else place.stem
    settings = EvalSettings(
        dataset=dataset,
        out=out or Path("eval_results", re.sub(r"[^\w.-]+", "_", f"{name}-{stem}")),
        options=options,
        root=root,
        split=split,
        label_key=label_key,
        classes=classes,
        fresh=fresh,
        strict=strict,
        jobs=jobs,
    )
    with open_client(url, token, token_file) as client:
        model = JobModel(client, name, workflow)
        has_boxes |= model.description.task == "detect"
        summary = (evaluate_detector if has_boxes else evaluate_classifier)(model, settings)
    if as_json:
        say_json(summary)
    elif has_boxes:
        report.print_box_summary(summary)
    else:
        report.print_summary(summary)
    if summary["failed"] == summary["samples"]:
        first = summary["failures"][0]
        raise UserError(f"every sample failed; {first['sample']}: {first['error']['message']}")
