"""The same examples as one batch in each format, as arguments for `Session.post_batch`."""

import io

import numpy as np
import orjson


def as_npz(examples):
    file = io.BytesIO()
    np.savez(file, **examples._asdict())
    return {"body": file.getvalue(), "content_type": "application/x-npz"}


def as_json(examples):
    body = orjson.dumps(examples._asdict(), option=orjson.OPT_SERIALIZE_NUMPY)
    return {"body": body, "content_type": "application/json"}


def as_csv(examples):
    file = io.BytesIO()
    header = ",".join([*(f"feature_{i}" for i in range(examples.dimension)), "label"])
    np.savetxt(file, np.column_stack(examples), "%g", ",", header=header, comments="")
    return {"body": file.getvalue(), "content_type": "text/csv", "target": "label"}


FORMATS = {"npz": as_npz, "JSON": as_json, "CSV": as_csv}
