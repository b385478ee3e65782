"""One real model, asked through the command, through pyfunc and as MLflow's server asks it."""

import io
import json

import mlflow.pyfunc
import numpy as np
import pandas as pd
from mlflow.pyfunc import scoring_server
from packaging.version import Version

ROWS = 120


def houses():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "floor area": rng.uniform(30, 200, ROWS).round(1),
            "rooms": rng.integers(1, 6, ROWS),
            "stamp": 1_700_000_000 + rng.integers(0, 100, ROWS),
            "code": rng.choice(["007", "012", "120"], ROWS),
            "town": rng.choice(["Oslo", "São Paulo", "false"], ROWS),
            "garden": rng.random(ROWS) < 0.5,
            "sold": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 700, ROWS), "D"),
        }
    )
    parts = [frame["floor area"] / 50, frame["stamp"] % 100 / 30, frame["sold"].dt.year % 2]
    return frame, sum(parts) + (frame["code"] == "007") + (frame["town"] == "false") + frame.garden


def test_every_way_of_asking_gives_the_same_answer(cli, client):
    frame, target = houses()
    frame.assign(y=target).to_csv("houses.csv", index=False)
    cheap = ["--model", "linear", "--lr", 0.1, "--epochs", 20, "--folds", 1]
    uri = cli("run", "houses.csv", "--target", "y", *cheap, "--json").json["model_uri"]
    model = mlflow.pyfunc.load_model(uri)
    tolerance = 1e-5 * target.std()

    def serve(body, content_type):
        schema = model.metadata.get_input_schema()
        reply = scoring_server.invocations(body, content_type, model, schema)
        return json.loads(reply.response)["predictions"]

    def answers(rows):
        text = rows.to_csv(index=False)
        yield "pyfunc", model.predict(rows)
        yield "pyfunc, as pandas reads the file", model.predict(pd.read_csv(io.StringIO(text)))
        if Version(mlflow.__version__) >= Version("3.19"):  # older servers refuse CSV
            yield "served CSV", serve(text, "text/csv")
        for orient in ("split", "records"):
            body = f'{{"dataframe_{orient}": {rows.to_json(orient=orient, date_format="iso")}}}'
            yield f"served {orient}", serve(body, "application/json")
        rows.to_csv("new.csv", index=False)
        yield "command", pd.read_csv(io.StringIO(cli("predict", uri, "new.csv").out))["prediction"]

    new = frame[:8].assign(**{"floor area": frame["floor area"][:8].round()})
    gaps = new.mask(np.eye(8, 7, dtype=bool))
    unseen = new.assign(town="Atlantis", code="999")
    plain, with_gaps, with_unseen = (model.predict(rows) for rows in (new, gaps, unseen))
    assert np.corrcoef(plain, target[:8])[0, 1] > 0.9
    assert np.abs(plain - with_unseen).max() > 0.1
    cases = {
        "as trained": (new, plain),
        "a row alone": (new[3:4], plain[3:4]),
        "a row alone, with a gap": (gaps[4:5], with_gaps[4:5]),
        "reordered, with extras": (new.assign(note="x", y=0).iloc[::-1, ::-1], plain[::-1]),
        "whole numbers": (new.astype({"floor area": int}), plain),
        "gaps": (gaps, with_gaps),
        "nullable types": (gaps.convert_dtypes(), with_gaps),
        "categories": (gaps.astype("category"), with_gaps),
        "unseen": (unseen, with_unseen),
    }
    for case, (rows, expected) in cases.items():
        for way, answer in answers(rows):
            np.testing.assert_allclose(answer, expected, 0, tolerance, err_msg=f"{case}: {way}")
