import io
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from regretless.formats import NPZ, Reading
from regretless.limits import Limits
from tests.support.files import npz
from tests.support.formats import ANY_CLASS, BANDIT, NUMBERS, compressed_npz, read, refusal, rounds

IMAGES = np.arange(12).reshape(2, 2, 3)
Y = np.array([3, 5])
CSR = {"data": [1.5, 2, 3], "indices": [4, 1, 0], "indptr": [0, 2, 2, 3], "y": [1, 0, 1]}


@pytest.mark.parametrize("save", [npz, compressed_npz])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["u1", "<i8", ">i2", "f2", "<f4", ">f8"])
def test_x_is_flattened_by_row_in_its_own_dtype(dtype, order, save):
    batch = read(save(x=IMAGES.astype(dtype, order), y=Y), NPZ)
    x = batch.columns["x"]
    assert x.tolist() == [[0, 1, 2, 3, 4, 5], [6, 7, 8, 9, 10, 11]]
    assert x.dtype == np.dtype(dtype).newbyteorder("=")
    assert x.flags.aligned
    assert x.flags.c_contiguous
    assert batch.cells("y") == [3, 5]


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (("X", "Y"), {}),
        (("x_test", "y_test"), {}),
        (("arr_0", "arr_1"), {"map": "x:arr_0,y:arr_1"}),
        (("x", "digit"), {"target": "digit"}),
    ],
)
def test_arrays_are_found(names, options):
    assert read(npz(**dict(zip(names, (IMAGES, Y), strict=True))), NPZ, **options).cells("y") == [
        3,
        5,
    ]


def test_a_choice_of_arrays_is_the_users():
    body = npz(x_train=IMAGES, y_train=Y, x_test=IMAGES, y_test=Y + 1)
    assert "map=x:x_train,y:y_train" in refusal(body, NPZ).detail
    assert read(body, NPZ, map="x:x_test").cells("y") == [4, 6]


@pytest.mark.parametrize(
    ("y", "reading", "expected"),
    [
        ([[1.0], [-1.0]], ANY_CLASS, [1, -1]),
        ([True, False], ANY_CLASS, [True, False]),
        (["1", "é"], ANY_CLASS, ["1", "é"]),
        ([b"a", b"bc"], ANY_CLASS, ["a", "bc"]),
        (["+1", "-1"], Reading(labels=(-1, 1)), [1, -1]),
        ([3, 5], Reading(labels=("3", "5")), ["3", "5"]),
        ([0.5, 2.0], NUMBERS, [0.5, 2.0]),
    ],
)
def test_labels(y, reading, expected):
    assert repr(read(npz(x=IMAGES, y=y), NPZ, reading).cells("y")) == repr(expected)


def test_times_may_be_datetimes():
    times = np.array(["2020-01-01T00:00:00.5", "NaT"], "M8[ns]")
    batch = read(npz(arm=[0, 1], reward=[0, 1], time=times), NPZ, BANDIT)
    assert batch.cells("time") == [18262 * 86400 + 0.5, None]
    assert "holds datetime64[ns], but x takes numbers" in refusal(npz(x=times, y=Y), NPZ).detail


def test_other_fields():
    assert rounds(npz(arm=[1], reward=[0.5], id=[7]), NPZ, BANDIT) == [
        {"arm": 1, "reward": 0.5, "id": "7"}
    ]
    points = Reading(reads="point", labels=(3, 5))
    assert read(npz(x=[4, 2], y=Y), NPZ, points).cells("x") == [4, 2]
    assert read(npz(x=[4, 2], y=Y), NPZ).cells("x") == [[4], [2]]


@pytest.mark.parametrize("dtype", ["i4", "u8"])
def test_csr_rows_are_sorted(dtype):
    parts = CSR | {name: np.array(CSR[name], dtype) for name in ("indices", "indptr")}
    x = read(npz(**parts), NPZ).columns["x"]
    assert (x.indices.tolist(), x.values.tolist(), x.width) == ([1, 4, 0], [2, 1.5, 3], None)
    assert read(npz(**parts, shape=[3, 9], format=b"csr"), NPZ).columns["x"].width == 9


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": IMAGES, "y": [1, 2, 3]}, "number of rounds"),
        ({"x": IMAGES}, "map=y:ARRAY"),
        ({"x": IMAGES, "y": np.eye(2)}, "takes one"),
        ({"x": IMAGES, "y": 1}, "single value"),
        ({"x": IMAGES, "y": [1, 0.5]}, "Row 1"),
        ({"x": IMAGES, "y": [np.nan, 1]}, "Row 0"),
        ({"x": IMAGES, "y": ["a", "\ud800"]}, "Unicode"),
        ({"x": IMAGES, "y": [b"a", b"\xff"]}, "UTF-8"),
        ({"x": IMAGES.astype(object), "y": Y}, "pickled"),
        ({"x": IMAGES.astype(complex), "y": Y}, "plain numbers"),
        ({"x": IMAGES.astype(str), "y": Y}, "takes numbers"),
        ({"x": np.zeros((2, 0)), "y": Y}, "no columns"),
        ({"x": np.zeros((0, 2)), "y": []}, "no rounds"),
        (CSR | {"indices": [1, 1, 0]}, "Row 0 (counting from 0): the index 1 appears twice"),
        (CSR | {"indices": [0, 1, -1]}, "Row 2 (counting from 0): the index -1 is negative"),
        (CSR | {"indices": [0.0, 1, 2]}, "integers"),
        (CSR | {"indices": [0, 1]}, "same length"),
        (CSR | {"indices": [0, 1, 2**40]}, "REGRETLESS_MAX_FEATURES"),
        (CSR | {"indptr": [0, 3, 2, 3]}, "indptr"),
        (CSR | {"indptr": [1, 2, 2, 3]}, "indptr"),
        (CSR | {"indptr": [0, 2, 2, 9]}, "indptr"),
        (CSR | {"shape": [3, 4]}, "outside"),
        (CSR | {"shape": [9, 9]}, "does not fit"),
        (CSR | {"format": "csc"}, "not CSR"),
    ],
)
def test_refusals(arrays, cause):
    assert cause in refusal(npz(**arrays), NPZ).detail


@pytest.mark.parametrize("save", [npz, compressed_npz])
def test_a_flipped_bit_is_noticed(save):
    body = bytearray(save(x=np.random.default_rng(0).random((2, 5000)), y=Y))
    body[len(body) // 2] ^= 1
    assert "cannot be read" in refusal(bytes(body), NPZ).detail


def test_a_header_that_claims_more_than_is_there_allocates_nothing():
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**6)}
    np.lib.format.write_array_header_1_0(header, claim)
    file = io.BytesIO(npz(y=Y))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("x.npy", header.getvalue())
    assert "not what its header says" in refusal(file.getvalue(), NPZ).detail


@pytest.mark.parametrize(
    ("limit", "needed"),
    [
        ("max_unpacked_bytes", 112),
        ("max_batch_rows", 2),
        ("max_features", 6),
        ("max_batch_values", 11),
    ],
)
def test_limits(limit, needed):
    body = npz(x=IMAGES, y=Y, unused=np.zeros(1000))
    assert read(body, NPZ, replace(ANY_CLASS, limits=Limits(**{limit: needed}))).count == 2
    tighter = replace(ANY_CLASS, limits=Limits(**{limit: needed - 1}))
    assert refusal(body, NPZ, tighter).extra["limit"] == limit
