"""generate: write noisy data, its truth and a few trusted rows."""

from pathlib import Path

from pipeline.commands.context import Context
from pipeline.commands.record import open_record
from pipeline.commands.result import Result
from pipeline.evaluation.scores import score
from pipeline.settings import Generator
from pipeline.tables import generator as generating
from pipeline.tracking.store import open_store


def generate(
    folder: Path, generator: Generator, experiment: str | None, context: Context
) -> Result:
    with context.timing("generate"):
        generated = generating.generate(generator)
        generating.check_folder(folder)
    store, subject = open_store(), folder.absolute().name
    with open_record(store, experiment or "data", "generate", subject, context) as record:
        with context.timing("generate"):
            files = generating.write_generated(generator, generated, folder)
        labels, truth = (
            each[generating.TARGET].to_numpy() for each in (generated.data, generated.truth)
        )
        noise = score(labels, truth)
        inputs = generating.input_names(generator)
        record.log(
            vars(generator) | {"features": len(inputs)},
            {"noise_rmse": noise.rmse, "noise_mean": noise.mean_residual},
        )
        record.write_json("generator.json", vars(generator))
        record.result.rows = {"read": 0, "used": generator.rows}
        record.result.details["files"] = files
        record.summary.verdict = f"Wrote {generator.rows:,} noisy rows; the target is y."
        record.summary.facts["Files"] = ", ".join(map(str, files))
        trusted = (
            ["--reference", str(files[-1])] if generator.noise_mean and len(files) == 3 else []
        )
        record.summary.commands.append(
            ["pipeline", "run", str(files[0]), "--target", "y", *trusted]
        )
    return record.result
