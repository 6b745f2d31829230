"""Records what a released regfit stores, exports and predicts, through its HTTP API.

Run it with that release's packages first on PYTHONPATH:
`python -m tests.core.store.release_fixture COMMIT`.
"""

import json
import sys
import tempfile
from pathlib import Path

import redis

from tests.core.store.format_fixture import dump_store
from tests.support.stack import Stack

RELEASES = Path(__file__).parent / "releases"
POLICIES = """born;start;zip;unit;size;w;cost;lapsed
3/14/55;20231230;02134;mW;1,5;2;10,5;no
6/20/62;20231231;10001;MW;2,5;1;12;yes
1/15/75;20240101;94110;kW;n.d.;4;17,25;no
5/30/88;20240102;02134;mW;4;1;21;yes
7/23/91;20240105;10001;MW;5,5;3;20;no
8/19/03;20240109;94110;kW;6;2;28,5;yes
"""
# Each uses a column whose default reading differs in a later release.
FITS = {
    "born": {"kind": "linear", "target": "cost", "features": ["born"], "lambda": 0},
    "numbers": {"kind": "linear", "target": "cost", "features": ["start", "zip"], "lambda": 0},
    "weighted": {"kind": "linear", "target": "cost", "features": ["unit", "size"], "weights": "w"},
    "lapses": {"kind": "logistic", "target": "lapsed", "features": ["zip"], "categorical": ["zip"]},
}


def record_release(stack: Stack) -> dict[str, object]:
    http = stack.http
    dataset_id = http.post("/v1/datasets?name=policies.csv", content=POLICIES).json()["id"]
    shared = {"dataset": dataset_id, "missing_values": ["n.d."]}
    for name, fields in FITS.items():
        assert stack.fit(name=name, **shared, **fields)["status"] == "succeeded"
    stack.fit(name="born", **shared, **FITS["born"] | {"lambda": 1e6})
    http.put("/v1/models/born/aliases/prod", json={"version": 1}).raise_for_status()
    stack.kill(stack.worker)
    queued = http.post("/v1/jobs", json=shared | FITS["numbers"] | {"name": "numbers"}).json()
    return {
        "dataset": http.get(f"/v1/datasets/{dataset_id}").json(),
        "queued_job_id": queued["id"],
        "exports": {name: http.get(f"/v1/models/{name}/export").json() for name in FITS},
        "scores": {
            name: http.post(f"/v1/models/{name}/predict", content=POLICIES).json() for name in FITS
        },
        "store": dump_store(redis.from_url(stack.redis_url)),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, Stack(Path(directory)) as stack:
        text = json.dumps(record_release(stack.start()), ensure_ascii=False)
        (RELEASES / f"{sys.argv[1]}.json").write_text(text + "\n", "utf-8")
