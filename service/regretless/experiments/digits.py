"""Handwritten 3s and 5s, from the forms in which MNIST is passed around."""

import gzip
import struct
import zipfile
import zlib
from math import isqrt, prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from regretless.experiments import ExperimentError

FEWEST_TO_TRAIN = 10
_HELD_OUT = 0.25  # of a set that comes without a split
_BRIGHTEST = 1e30
_FORMS = "Give --data an .npz, MNISTdata.mat or a folder of MNIST IDX files."
_MAT_NAMES = ("Xtrain", "Ytrain", "Xtest", "Ytest")
_NPZ_NAMES = ("x_train", "y_train", "x_test", "y_test")
_IDX_STEMS = ("train-images", "train-labels", "t10k-images", "t10k-labels")
_IDX_BYTES = b"\0\0\x08"  # the start of an IDX file of unsigned bytes

Array = NDArray[Any]


class Examples(NamedTuple):
    images: Array  # a square of pixels for each example, row by row
    labels: Array  # +1 for a 3, -1 for a 5


class Digits(NamedTuple):
    source: str
    train: Examples
    test: Examples


def bundled_digits() -> Digits:
    from sklearn.datasets import load_digits

    bundle = load_digits()
    pair = _threes_and_fives(bundle.images, bundle.target)
    return Digits("scikit-learn's 8x8 digits (not MNIST)", *_split(pair))


def read_digits(path: Path) -> Digits:
    try:
        arrays = _read_arrays(path)
        sets = [_threes_and_fives(*arrays[at : at + 2]) for at in range(0, len(arrays), 2)]
        train, test = sets if len(sets) == 2 else _split(sets[0])
        if train.images.shape[1:] != test.images.shape[1:]:
            raise ValueError("the training and test images differ in size")
        if len(train.labels) < FEWEST_TO_TRAIN or len(np.unique(train.labels)) < 2:
            raise ValueError(f"training needs {FEWEST_TO_TRAIN} images, with both 3s and 5s")
    except (ValueError, OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise ExperimentError(f"Cannot use {path}: {str(error).rstrip('.')}. {_FORMS}") from None
    return Digits(path.resolve().name, train, test)


def _read_arrays(path: Path) -> list[Array]:
    """Images and their labels: one such pair, or a training pair and then a test pair."""
    if path.is_dir():
        return [_read_idx(_find_idx(path, stem)) for stem in _IDX_STEMS]
    if path.suffix.lower() == ".mat":
        return _read_mat(path)
    if not zipfile.is_zipfile(path):
        raise ValueError("it is not a complete .npz archive")
    with np.load(path, allow_pickle=False) as archive:
        for names in _NPZ_NAMES, _NPZ_NAMES[:2], _NPZ_NAMES[2:], ("x", "y"):
            # Half a pair is a fault, not a set to ignore.
            if set(archive) & {*_NPZ_NAMES, *names} == set(names):
                return [np.asarray(archive[name]) for name in names]
        found = ", ".join(archive) or "nothing"
        raise ValueError(f"it holds {found}, and needs {', '.join(_NPZ_NAMES)}, or x and y")


def _read_mat(path: Path) -> list[Array]:
    from scipy.io import loadmat
    from scipy.sparse import issparse

    try:
        found = loadmat(path, variable_names=_MAT_NAMES)
    except NotImplementedError:
        raise ValueError("it is in MATLAB's v7.3 format; save it again with -v7") from None
    except Exception as error:  # scipy raises whatever its parser trips over
        raise ValueError(f"it is not a readable MATLAB file ({error})") from None
    if missing := [name for name in _MAT_NAMES if name not in found]:
        raise ValueError(f"it lacks {', '.join(missing)}")
    arrays = [
        found[name].toarray() if issparse(found[name]) else found[name] for name in _MAT_NAMES
    ]
    for at in 0, 2:  # MATLAB lays an image out column by column
        arrays[at] = _squares(arrays[at]).transpose(0, 2, 1) if arrays[at].ndim == 2 else arrays[at]
    return arrays


def _find_idx(folder: Path, stem: str) -> Path:
    """Copies differ in what follows the stem: -idx3-ubyte, .idx3-ubyte, either with .gz."""
    for path in sorted(folder.glob(f"{stem}*ubyte*")):
        if path.is_file():
            return path
    raise ValueError(f"it has no {stem}-idx{3 if 'images' in stem else 1}-ubyte, plain or .gz")


def _read_idx(path: Path) -> Array:
    content = path.read_bytes()
    try:
        if content.startswith(b"\x1f\x8b"):  # by content, as browsers unpack and keep the name
            content = gzip.decompress(content)
        if not content.startswith(_IDX_BYTES):
            raise ValueError(f"{path.name} is not an IDX file of bytes")
        shape = struct.unpack_from(f">{content[3]}I", content, 4)
    except (EOFError, OSError, zlib.error, struct.error, IndexError):
        raise ValueError(f"{path.name} is damaged or cut short") from None
    values = np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape))
    if len(values) != prod(shape):
        raise ValueError(f"{path.name} promises {prod(shape):,} bytes and holds {len(values):,}")
    return values.reshape(shape)


def _squares(images: Array) -> Array:
    pixels = prod(images.shape[1:])
    side = isqrt(pixels)
    if side < 2 or [n for n in images.shape[1:] if n != 1] not in ([side**2], [side, side]):
        raise ValueError(f"an array of shape {images.shape} is not a list of square images")
    return images.reshape(len(images), side, side)


def _threes_and_fives(images: Array, labels: Array) -> Examples:
    if images.dtype.kind not in "buif" or labels.dtype.kind not in "uif":
        raise ValueError("pixels and labels must be numbers")
    images, labels = _squares(images), labels.ravel()
    if len(images) != len(labels):
        raise ValueError(f"there are {len(images):,} images for {len(labels):,} labels")
    three, five = (1, -1) if set(labels.tolist()) == {1, -1} else (3, 5)
    if not ((labels == three).any() and (labels == five).any()):
        raise ValueError("the labels must include both 3 and 5, or be +1 (a 3) and -1 (a 5)")
    kept = (labels == three) | (labels == five)
    if not float(abs(images[kept]).max()) <= _BRIGHTEST:
        raise ValueError("some pixels are NaN or too large to be a brightness")
    return Examples(_compact(images[kept]), np.where(labels[kept] == three, 1, -1))


def _compact(images: Array) -> Array:
    """Bytes if the pixels began as bytes, for doubles take eight times the sending and logging.

    A common factor is no loss, because every learner scales an image to length 1.
    """
    for factor in 1, 255:
        scaled = images * np.float32(factor)
        whole = scaled.round().clip(0, 255)
        if whole.any() and abs(scaled - whole).max() < 1e-4:
            return np.ascontiguousarray(whole, np.uint8)
    return np.ascontiguousarray(images, np.float32)


def _split(examples: Examples) -> tuple[Examples, Examples]:
    """The same split whatever the experiment's seed, as a file's own would be."""
    order = np.random.default_rng(0).permutation(len(examples.labels))
    test, train = np.split(order, [int(_HELD_OUT * len(order))])
    images, labels = examples
    return Examples(images[train], labels[train]), Examples(images[test], labels[test])
