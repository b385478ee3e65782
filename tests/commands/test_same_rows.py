"""Which rows count as the same, from one run to the next."""

import json
from pathlib import Path

import numpy as np
import pytest

import pipeline
from pipeline.errors import PipelineError
from tests.samples import QUICK, QUICK_OPTIONS, houses, save


def test_variants_that_drop_different_columns_are_ranked_on_the_same_rows(cli, client):
    Path("study.toml").write_text('target = "price"\n[variants.a]\n[variants.b]\ndrop = ["side"]')
    done = cli("train", save(houses()), "--config", "study.toml", *QUICK_OPTIONS)
    assert 'The best variant is "a"' in done.out


def test_the_gate_and_evaluate_know_rows_whose_labels_were_converted(cli, client):
    frame = houses(400)
    old = pipeline.run(frame[:300], "price", name="m", **QUICK)
    converted = frame.assign(price=frame.price * 1.2)
    scored = cli("evaluate", old.model_uri, save(converted), "--json").json
    assert scored["rows"]["seen"] == pytest.approx(old.rows["train"], abs=3)
    new = pipeline.run(converted[:300], "price", name="m", test_fraction=0.5, **QUICK)
    assert new.details["gate"]["rows"] <= old.rows["test"] < new.rows["test"]


def test_a_format_1_handoff_keeps_its_split_of_a_table_with_an_unused_column(cli, client):
    table = save(houses().assign(order=[f"order {number} x" for number in range(300)]))
    first = cli("train", table, "--target=price", "--split-on=all", *QUICK_OPTIONS, "--json").json
    stored = json.loads(
        Path(client.download_artifacts(first["run_id"], "handoff.json")).read_text()
    )
    del stored["settings"]["split_on"]
    client.log_dict(first["run_id"], stored | {"format": 1}, "handoff.json")
    again = cli("train", table, "--from", f"runs:/{first['run_id']}", "--json").json
    assert again["metrics"]["test_rmse"] == first["metrics"]["test_rmse"]


def test_a_study_is_not_extended_across_a_changed_split(client):
    frame = houses(100).assign(source=np.repeat("export", 100))
    given = {"study": "s", "model": "mlp", "epochs": 1, "folds": 1, "trials": 1}
    pipeline.run(frame, "price", split_on="all", **given)
    with pytest.raises(PipelineError, match="other data"):
        pipeline.run(frame, "price", **given)
