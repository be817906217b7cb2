"""Which images a task trains on: the embedded digits, a download, or a user's `path`."""

import contextlib
import functools
import gzip
import importlib.util
import io
import struct
import zlib
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from robustness import InputError, TaskSettings
from robustness.cache import cache_folder, locked
from robustness.errors import unknown

from .image_files import Images, image_folder, parquet_files, parquet_images, resized

Split = Literal["train", "test"]

_TORCHVISION = {
    "cifar10": "CIFAR10",
    "cifar100": "CIFAR100",
    "mnist": "MNIST",
    "fashion-mnist": "FashionMNIST",
}
_DIGITS_TEST_SHARE = 0.25


class ImageSettings(TaskSettings):
    dataset: str = "digits"
    path: Path | None = None
    image_size: int | None = Field(None, ge=4, le=512)
    data_seed: NonNegativeInt = Field(0, lt=2**32)
    batch_size: PositiveInt = 64
    width: float = Field(1.0, gt=0)

    @model_validator(mode="before")
    @classmethod
    def _unnamed_dataset(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"dataset": "own images", **given} if given.get("path") else given

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if self.path is None and self.dataset not in (known := ["digits", *_TORCHVISION]):
            raise ValueError(f"{unknown('dataset', self.dataset, known)}; your own needs a `path`")
        if self.path is not None and self.dataset == "digits":
            raise ValueError(
                "`digits` is embedded and takes no `path`; name your dataset otherwise"
            )
        return self


def check_width(width: float, most: float, model: str) -> None:
    if width > most:
        raise ValueError(
            f"`width` multiplies the usual size of {model}, and is at most {most:g}; "
            "0.25 gives a quarter of the channels"
        )


def load(settings: ImageSettings, split: Split, size: int | None) -> Images:
    """The split as square images, of `size` pixels if that is given."""
    if settings.dataset == "digits":
        images = _digits(split, settings.data_seed)
    elif settings.path is None:
        images = _downloaded(settings.dataset, split)
    else:
        images = _from_path(settings.dataset, settings.path, split, size)
    return Images(resized(images.pixels, size), images.labels)


def _digits(split: Split, seed: int) -> Images:
    table = np.loadtxt(digits_file(), np.int64, delimiter=",")
    pixels = np.round(table[:, :-1].reshape(-1, 1, 8, 8) * 255 / 16).astype(np.uint8)
    held = held_out(table[:, -1], _DIGITS_TEST_SHARE, np.random.RandomState(seed))
    rows = held if split == "test" else ~held
    return Images(pixels[rows], table[rows, -1])


def digits_file() -> Path:
    """What `sklearn.datasets.load_digits` reads. Importing that would take two seconds."""
    spec = importlib.util.find_spec("sklearn")
    if spec is None or not spec.submodule_search_locations:
        raise InputError("the dataset `digits` comes with scikit-learn, which is not installed")
    return Path(next(iter(spec.submodule_search_locations)), "datasets/data/digits.csv.gz")


def held_out(labels: np.ndarray, share: float, random: np.random.RandomState) -> np.ndarray:
    """Marks that share of each class. RandomState's streams never change between releases."""
    held = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        rows = random.permutation(np.flatnonzero(labels == label))
        held[rows[: round(share * len(rows))]] = True
    return held


def _downloaded(name: str, split: Split) -> Images:
    try:
        with locked(name):
            _repair(name)
            return _torchvision(name, cache_folder(), split, download=True)
    except (OSError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"could not download {name} into {cache_folder()} ({cause}). Give `path`: a folder "
            "with torchvision's own files, with train/<class>/… and test/<class>/… images, "
            "or with train*.parquet and test*.parquet"
        ) from None


def _repair(name: str) -> None:
    """torchvision checks its archives and CIFAR's batches, and unpacks again what is missing.
    The other files that it has unpacked it would trust, or refuse for ever.

    Only a file that is shown to be damaged goes, since a node may be offline. An unpacked file
    with no archive to be compared with is checked by its length alone.
    """
    import torchvision
    from torchvision.datasets.utils import (
        check_integrity,
        download_and_extract_archive,
        download_url,
    )

    kind, root = getattr(torchvision.datasets, _TORCHVISION[name]), cache_folder()
    if issubclass(kind, torchvision.datasets.CIFAR10):
        folder = root / kind.base_folder
        if folder.exists() and not check_integrity(
            folder / kind.meta["filename"], kind.meta["md5"]
        ):
            download_and_extract_archive(kind.url, root, filename=kind.filename, md5=kind.tgz_md5)
        return
    for file, md5 in kind.resources:
        archive = root / _TORCHVISION[name] / "raw" / file
        if not (unpacked := archive.with_suffix("")).exists():
            continue
        # A damaged archive casts doubt on its file, and only a whole one can settle that.
        for mirror in kind.mirrors if archive.exists() else ():
            with contextlib.suppress(OSError, RuntimeError):
                download_url(mirror + file, archive.parent, file, md5)
        if not check_integrity(archive, md5):
            try:
                _idx(unpacked)
            except InputError:
                unpacked.unlink()
        elif (content := gzip.decompress(archive.read_bytes())) != unpacked.read_bytes():
            unpacked.write_bytes(content)


def _torchvision(name: str, root: Path, split: Split, download: bool) -> Images:
    import torchvision

    kind = getattr(torchvision.datasets, _TORCHVISION[name])
    with contextlib.redirect_stdout(io.StringIO()):
        dataset = kind(str(root), train=split == "train", download=download)
    pixels = np.asarray(dataset.data)
    pixels = pixels[:, None] if pixels.ndim == 3 else pixels.transpose(0, 3, 1, 2)
    return Images(np.ascontiguousarray(pixels), np.asarray(dataset.targets, np.int64))


def _from_path(name: str, path: Path, split: Split, size: int | None) -> Images:
    if not path.is_dir():
        raise InputError(f"path: {path} is not a folder; paths start at the study file")
    if files := parquet_files(path, split):
        return parquet_images(files, size)
    if (path / split).is_dir():
        return image_folder(path, split, size)
    if name in ("cifar10", "cifar100") and (root := _cifar_root(name, path)):
        try:
            return _torchvision(name, root, split, download=False)
        except RuntimeError:
            raise InputError(
                f"path: the {name} files in {path} are incomplete or damaged"
            ) from None
    stem = "train" if split == "train" else "t10k"
    for folder in (path / _TORCHVISION.get(name, "") / "raw", path / "raw", path):
        find = functools.partial(_idx_file, folder)
        if (images := find(f"{stem}-images-idx3")) and (labels := find(f"{stem}-labels-idx1")):
            return Images(_idx(images)[:, None], _idx(labels).astype(np.int64))
    raise InputError(
        f"path: {path} has no {split} split. Looked for {split}*.parquet, for "
        f"{split}/<class>/… images, and for torchvision's files of {name}"
    )


def _cifar_root(name: str, path: Path) -> Path | None:
    folder = "cifar-10-batches-py" if name == "cifar10" else "cifar-100-python"
    return path if (path / folder).is_dir() else path.parent if path.name == folder else None


def _idx_file(folder: Path, stem: str) -> Path | None:
    return next((p for end in ("", ".gz") if (p := folder / f"{stem}-ubyte{end}").is_file()), None)


def _idx(path: Path) -> np.ndarray:
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        shape = struct.unpack_from(f">{content[3]}I", content, 4)
        return np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape)).reshape(shape)
    except (OSError, EOFError, ValueError, IndexError, struct.error, zlib.error) as error:
        raise InputError(f"path: {path} is damaged or cut short ({error})") from None
