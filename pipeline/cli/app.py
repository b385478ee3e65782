"""The commands. Each parses, calls one stage and prints.

Stages are imported inside the commands, so that --help imports no torch.
"""

import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any

import click

from pipeline import __version__
from pipeline import settings as declared
from pipeline.cli.options import Command, Data, settings
from pipeline.cli.progress import ProgressBar
from pipeline.commands import background
from pipeline.commands.context import Context
from pipeline.errors import PipelineError
from pipeline.present.result import Result
from pipeline.present.terminal import print_result
from pipeline.settings import Generator, Settings, parse

LIMIT_PASSED = 3  # the exit status of --max-rmse and --min-coverage; errors exit with 1 or 2
FITTING = (declared.READING, declared.COLUMNS, declared.MODEL, declared.TRAINING, "experiment")
REGISTERING = (declared.CORRECTION, declared.RECORD)

data = click.argument("data", type=Data())
optional_data = click.argument("data", type=Data(), required=False)
model = click.argument("model")
config = click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE.toml",
    help="Experiment file with settings. Options given here override it.",
)
source = click.option(
    "--from", "source", metavar="runs:/ID", help="Take settings, split and results from this run."
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="pipeline")
def cli() -> None:
    """Turn a table into a tuned, bias-corrected PyTorch regression model, recorded in MLflow.

    \b
    pipeline run                                        a demonstration
    pipeline run houses.csv --target price --name houses
    pipeline predict models:/houses@champion new.csv
    """


def command(
    options: list[click.Parameter], **warm_ups: background.WarmUp
) -> Callable[[Callable[..., Result]], click.Command]:
    """Adds the options and --json, and prints the result.

    Each of `warm_ups` starts a process, in this order, for the executor of that name in `Context`.
    """

    def decorate(function: Callable[..., Result]) -> click.Command:
        @click.option(
            "--json", "as_json", is_flag=True, help="Print one JSON object and nothing else."
        )
        @wraps(function)
        def invoke(as_json: bool, **arguments: Any) -> None:
            fills_stdout = arguments.get("output", "") is None
            if as_json and fills_stdout:
                raise PipelineError("--json takes standard output for itself. Give --output FILE.")
            with ExitStack() as stack:
                context = Context(stack.enter_context(closing(ProgressBar())))
                for name, warm_up in warm_ups.items():
                    executor: Any = stack.enter_context(background.side_process(warm_up))
                    context = replace(context, **{name: executor})
                result = context.timed(function(context, **arguments))
            print_result(result, as_json, to_stderr=fills_stdout)
            if result.failure:
                click.echo(f"Error: {result.failure}", err=True)
                raise click.exceptions.Exit(LIMIT_PASSED)

        made = cli.command(cls=Command)(invoke)
        made.params += options
        return made

    return decorate


@command(
    settings(Settings, *FITTING, declared.SEARCH, declared.REPEATS, declared.MACHINE, *REGISTERING),
    drawing=background.figures,
    exporting=background.exporter,
)
@optional_data
@config
@click.option(
    "--from",
    "source",
    metavar="runs:/ID",
    help="Repeat this run, with its data and settings, and say what has changed since.",
)
def run(
    context: Context,
    data: Path | str | None,
    config: Path | None,
    source: str | None,
    **values: Any,
) -> Result:
    """Do every stage: search, train, correct, evaluate and register.

    With no DATA or --from, it is a demonstration on generated data. DATA may be - for standard
    input.
    """
    from pipeline.commands.run import run
    from pipeline.experiment_file import build_request

    return run(build_request(data, config, values), context, "run", source)


@command([*settings(Generator, declared.GENERATOR), *settings(Settings, "experiment")])
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def generate(context: Context, folder: Path, experiment: str | None, **values: Any) -> Result:
    """Write noisy data with a known truth.

    FOLDER gets data.csv, truth.csv and reference.csv. The target is y.
    """
    generator = Generator(**parse(Generator, values))
    from pipeline.commands.generate import generate

    return generate(folder, generator, experiment, context)


@command(settings(Settings, *FITTING))
@optional_data
@config
def scale(context: Context, data: Path | str | None, config: Path | None, **values: Any) -> Result:
    """Fit a scaler, and show how each scaler affects gradient descent."""
    from pipeline.commands.scale import scale
    from pipeline.experiment_file import build_request

    return scale(build_request(data, config, values), context)


@command(
    settings(Settings, *FITTING, declared.SEARCH, declared.MACHINE), drawing=background.figures
)
@optional_data
@config
@source
def tune(
    context: Context,
    data: Path | str | None,
    config: Path | None,
    source: str | None,
    **values: Any,
) -> Result:
    """Search for the best learning rate and other settings."""
    from pipeline.commands.tune import tune
    from pipeline.experiment_file import build_request

    return tune(build_request(data, config, values), source, context)


@command(
    settings(Settings, *FITTING, declared.REPEATS, declared.MACHINE, *REGISTERING),
    drawing=background.figures,
    exporting=background.exporter,
)
@optional_data
@config
@source
def train(
    context: Context,
    data: Path | str | None,
    config: Path | None,
    source: str | None,
    **values: Any,
) -> Result:
    """Train, correct and score a model, with no search."""
    from pipeline.commands.run import run
    from pipeline.experiment_file import build_request

    return run(build_request(data, config, values), context, "train", source)


@command(
    settings(Settings, declared.READING, "form", "by", "metric", declared.RECORD),
    drawing=background.figures,
    exporting=background.exporter,
)
@model
@data
def correct(context: Context, model: str, data: Path | str, **values: Any) -> Result:
    """Correct a model's bias on new or trusted rows, without retraining."""
    chosen = Settings(**parse(Settings, values))
    from pipeline.commands.correct import correct

    return correct(model, data, chosen, context)


@command(settings(Settings, declared.READING, "experiment"), drawing=background.figures)
@model
@data
@click.option("--by", metavar="TEXT", help="Also score each category or range of this column.")
@click.option(
    "--min-coverage",
    type=click.FloatRange(0, 1),
    metavar="X",
    help=f"Exit with {LIMIT_PASSED} if the 90% intervals hold less than this share, such as 0.8.",
)
@click.option(
    "--max-rmse",
    type=click.FloatRange(min=0),
    metavar="X",
    help=f"Exit with {LIMIT_PASSED} if the RMSE is above this.",
)
def evaluate(
    context: Context,
    model: str,
    data: Path | str,
    max_rmse: float | None,
    min_coverage: float | None,
    **values: Any,
) -> Result:
    """Check a model on new labelled rows, and say whether to keep it."""
    chosen = Settings(**parse(Settings, values))
    from pipeline.commands.evaluate import evaluate

    return evaluate(model, data, max_rmse, min_coverage, chosen, context)


@command(settings(Settings, declared.READING, "metric", declared.RECORD))
@model
@click.option(
    "--data",
    type=Data(),
    metavar="FILE",
    help="Labelled rows on which to compare it with the champion.",
)
@click.option(
    "--alias",
    metavar="TEXT",
    help="Give the version this alias. With champion, it takes over whatever its score.",
)
def register(
    context: Context, model: str, data: Path | str | None, alias: str | None, **values: Any
) -> Result:
    """Add a version, and make it the champion if it is clearly better."""
    chosen = Settings(**parse(Settings, values))
    from pipeline.commands.register import register

    return register(model, data, alias, chosen, context)


@command(settings(Settings, declared.READING, "experiment"), storing=background.store)
@model
@data
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .csv or .parquet file. Default: CSV on standard output.",
)
@click.option(
    "--coverage",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="X",
    help="Add an interval that holds this share of the actual values, such as 0.9.",
)
@click.option("--carry", is_flag=True, help="Put the input's own columns before the prediction.")
@click.option(
    "--explain",
    is_flag=True,
    help="Add a baseline, and each input's effect. They add up to the prediction.",
)
def predict(
    context: Context,
    model: str,
    data: Path | str,
    output: Path | None,
    coverage: float | None,
    carry: bool,
    explain: bool,
    **values: Any,
) -> Result:
    """Predict each row of a file.

    MODEL is models:/NAME@champion, models:/NAME/1, models:/m-…, runs:/ID or a folder.
    """
    chosen, stream = Settings(**parse(Settings, values)), sys.stdout.buffer
    from pipeline.commands.predict import predict

    return predict(model, data, output, coverage, carry, explain, stream, chosen, context)


@command([])
@click.option("--experiment", metavar="TEXT", help="Compare this experiment's runs. Default: all.")
@click.option("--name", metavar="TEXT", help="Compare this registered model's versions.")
def compare(context: Context, experiment: str | None, name: str | None) -> Result:
    """Rank runs or versions, with the settings that differ."""
    from pipeline.commands.compare import compare

    return compare(experiment, name)
