"""generate: write noisy data, its truth and a few trusted rows."""

from pathlib import Path

import numpy as np

from pipeline.commands.context import Context
from pipeline.commands.recording import Heading, open_recording
from pipeline.present.next_commands import run_generated
from pipeline.present.result import Result
from pipeline.settings import Generator
from pipeline.tables import generator as generating
from pipeline.tracking.store import open_store


def generate(
    folder: Path, generator: Generator, experiment: str | None, context: Context
) -> Result:
    with context.timing("generate"):
        generating.check_folder(generator, folder)
        noise = _measure_noise(generator)  # and so refuse, before anything is written over
    biases = {"site_biases": generating.site_biases(generator)} if generator.site_bias else {}
    heading = Heading("generate", folder.absolute().name, experiment, "data")
    with open_recording(open_store(), heading, context) as recording:
        with context.timing("generate"):
            files = generating.write_generated(generator, folder)
        result = recording.opening + Result(
            verdict=f'Wrote {generator.rows:,} rows with noisy labels. The target is "y".',
            facts={"Files": ", ".join(map(str, files))},
            params=vars(generator) | {"features": len(generating.input_names(generator))},
            metrics=noise,
            files={"generator.json": vars(generator) | biases},
            rows={"read": 0, "used": generator.rows},
            details={"files": files} | biases,
        )
        recording.log(result)
    is_biased = generator.noise_mean or generator.gain != 1 or biases or generator.drift
    trusted = files[-1] if is_biased and generator.reference_rows else None
    return result + recording.closing + run_generated(files[0], trusted)


def _measure_noise(generator: Generator) -> dict[str, float]:
    blocks = generating.noisy_blocks(generator)
    errors = (labels - truth[generating.TARGET].to_numpy() for truth, labels in blocks)
    mean, square = np.sum([(each.sum(), each @ each) for each in errors], axis=0) / generator.rows
    return {"noise_rmse": float(np.sqrt(square)), "noise_mean": float(mean)}
