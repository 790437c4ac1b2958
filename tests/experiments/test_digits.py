import gzip
import struct

import numpy as np
import pytest
from scipy.io import savemat
from scipy.sparse import csc_matrix

from regretless.experiments import ExperimentError
from regretless.experiments.digits import read_digits
from tests.support.needs import shared_data

pytestmark = pytest.mark.slow

DIGITS = np.arange(80, dtype=np.uint8) % 10
IMAGES = np.random.default_rng(0).integers(256, size=(80, 4, 4), dtype=np.uint8)
PAIR = np.isin(DIGITS, (3, 5))
SIGNS = np.where(DIGITS[PAIR] == 3, 1, -1)


def npz(folder, **changes):
    arrays = {"x_train": IMAGES, "y_train": DIGITS, "x_test": IMAGES[:20], "y_test": DIGITS[:20]}
    arrays = {name: array for name, array in (arrays | changes).items() if array is not None}
    np.savez(folder / "digits.npz", **arrays)
    return folder / "digits.npz"


def mat(folder, form=np.asarray, without=None):
    rows = np.array([image.ravel(order="F") for image in IMAGES[PAIR]], float)
    arrays = {"Xtrain": form(rows), "Ytrain": SIGNS[:, None], "Xtest": form(rows[:4])}
    arrays["Ytest"] = SIGNS[:4, None]
    savemat(folder / "MNISTdata.mat", {k: v for k, v in arrays.items() if k != without})
    return folder / "MNISTdata.mat"


def idx(folder, ending="", pack=bytes, joint="-"):
    for part, count in ("train", 80), ("t10k", 20):
        for kind, array in ("images", IMAGES[:count]), ("labels", DIGITS[:count]):
            header = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
            name = f"{part}-{kind}{joint}idx{array.ndim}-ubyte{ending}"
            (folder / name).write_bytes(pack(header + array.tobytes()))
    return folder


def cut(path, size):
    path.write_bytes(path.read_bytes()[:size])
    return path


def written(path, content):
    path.write_bytes(content)
    return path


FORMS = {
    "npz": npz,
    "npz of flat rows": lambda folder: npz(folder, x_train=IMAGES.reshape(80, 16)),
    "npz with a channel": lambda folder: npz(folder, x_train=IMAGES[..., None]),
    "mat": mat,
    "mat scaled to 1": lambda folder: mat(folder, lambda rows: rows / 255),
    "sparse mat": lambda folder: mat(folder, csc_matrix),
    "idx": idx,
    "idx with dots": lambda folder: idx(folder, joint="."),
    "gzipped idx": lambda folder: idx(folder, ".gz", gzip.compress),
    "idx unpacked under its old name": lambda folder: idx(folder, ".gz"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_upright_threes_and_fives(tmp_path, form):
    _, train, test = read_digits(FORMS[form](tmp_path))
    assert np.array_equal(train.images, IMAGES[PAIR])
    assert np.array_equal(train.labels, SIGNS)
    assert np.array_equal(test.images, IMAGES[PAIR][:4])
    assert np.array_equal(test.labels, SIGNS[:4])


@pytest.mark.parametrize("pixels", [IMAGES / 7, IMAGES - 128.0, IMAGES * 1e-9])
def test_pixels_that_are_not_bytes_keep_their_values(tmp_path, pixels):
    train = read_digits(npz(tmp_path, x_train=pixels)).train
    assert train.images == pytest.approx(pixels[PAIR], rel=1e-6)


def test_a_single_set_of_all_digits_is_split_without_overlap():
    _, train, test = read_digits(shared_data("mnist_10k.npz"))
    assert (len(train.labels), len(test.labels)) == (1_427, 475)
    assert np.sum(train.labels == 1) + np.sum(test.labels == 1) == 1_010
    assert len({image.tobytes() for image in [*train.images, *test.images]}) == 1_902


V73 = b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM"
FAULTS = {
    "not a complete .npz": lambda f: cut(npz(f), 500),
    "it holds x_train, x_test": lambda f: npz(f, y_train=None, y_test=None),
    "holds x_train, y_train, x_test, and needs": lambda f: npz(f, y_test=None),
    "Object arrays cannot be loaded": lambda f: npz(f, y_train=DIGITS.astype(object)),
    "must be numbers": lambda f: npz(f, y_train=DIGITS.astype(str)),
    "80 images for 79 labels": lambda f: npz(f, y_train=DIGITS[:79]),
    "not a list of square images": lambda f: npz(f, x_train=IMAGES.reshape(80, 2, 8)),
    "differ in size": lambda f: npz(f, x_test=IMAGES[:20, :3, :3]),
    "both 3 and 5": lambda f: npz(f, y_train=DIGITS % 2),
    "NaN": lambda f: npz(f, x_train=IMAGES * np.nan),
    "too large": lambda f: npz(f, x_train=IMAGES * 1e200),
    "needs 10 images": lambda f: npz(f, x_train=IMAGES[:20], y_train=DIGITS[:20]),
    "lacks Ytest": lambda f: mat(f, without="Ytest"),
    "not a readable MATLAB file": lambda f: cut(mat(f), 300),
    "save it again with -v7": lambda f: written(f / "new.mat", V73),
    "no train-images-idx3-ubyte": lambda f: f,
    "promises 320 bytes and holds 4": lambda f: cut(idx(f) / "t10k-images-idx3-ubyte", 20).parent,
    "damaged or cut short": lambda f: idx(f, ".gz", lambda data: gzip.compress(data)[:-9]),
    "not an IDX file": lambda f: idx(f, pack=lambda _: b"<html>Not found</html>"),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, cause):
    path = FAULTS[cause](tmp_path)
    with pytest.raises(ExperimentError) as refusal:
        read_digits(path)
    assert str(path) in str(refusal.value)
    assert cause in str(refusal.value).replace(str(path), "")
