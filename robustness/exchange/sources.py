"""Hands a source to the reader of its format."""

import codecs
from pathlib import Path

from robustness.errors import InputError
from robustness.exchange.delimited import read_delimited
from robustness.exchange.json_lines import read_json_lines
from robustness.exchange.parquet import read_parquet
from robustness.exchange.request import ImportOptions
from robustness.exchange.sheet import Sheet, check_size
from robustness.exchange.tune import is_tune_folder, read_tune
from robustness.study.resolved import CONFIRM

_OPTUNA = {".db", ".sqlite", ".sqlite3", ".log", ".journal"}
_UNREAD = {".xlsx", ".xls", ".ods", ".pkl", ".pickle", ".gz", ".zip"}


def read_sheet(source: str, request: ImportOptions) -> Sheet:
    path = Path(source).expanduser()
    if ":" in source.rpartition("@")[0] and "://" not in source and not path.exists():
        # It is not quoted, since it looks like user:password@host.
        raise InputError(
            "FILE does not exist; a storage's URL starts with a scheme, as postgresql://"
        )
    if "://" in source or (path.suffix.lower() in _OPTUNA and not path.is_dir()):
        # Optuna is slow to import, and no other format needs it.
        from robustness.exchange.optuna_studies import read_optuna

        sheet = read_optuna(source, request)
    elif request.studies:
        raise InputError(f"--study is for an Optuna storage, which {path} is not")
    else:
        try:
            sheet = _read_folder(path) if path.is_dir() else _read_file(path, request)
        except OSError as error:
            raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from error
        if "sampler" in (names := sheet.table.column_names):
            # A table from `load_trials`. As seeds of the grid, these would favour their few cells.
            samplers = sheet.table.column(names.index("sampler")).to_pylist()
            sheet.samplers |= {row: one for row, one in enumerate(samplers) if one == CONFIRM}
    if not len(sheet):
        raise InputError(f"{sheet.source} holds no trials")
    return sheet


def _read_folder(path: Path) -> Sheet:
    if (path / "study.json").exists():
        raise InputError(f"{path} is a store already; give it to `robustness analyze`")
    if is_tune_folder(path):
        return read_tune(path)
    if inner := [child for child in sorted(path.iterdir()) if is_tune_folder(child)]:
        raise InputError(f"{path} holds Ray Tune experiments; name one, such as {inner[0]}")
    if any(path.rglob("*.parquet")):
        return read_parquet(path)
    raise InputError(
        f"{path} is neither a Ray Tune experiment (with a params.json in each trial's folder) "
        "nor a folder of Parquet files; name one of those, or a file"
    )


def _read_file(path: Path, request: ImportOptions) -> Sheet:
    suffix = path.suffix.lower()
    check_size(str(path), size=path.stat().st_size)
    if suffix in _UNREAD:
        raise InputError(
            f"{path}: import does not read {suffix} files; save it as CSV, JSON Lines or Parquet"
        )
    if suffix in {".parquet", ".pq"}:
        return read_parquet(path)
    try:
        encoding = codecs.lookup(request.encoding or "utf-8").name
        file = path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline="")
    except LookupError:
        raise InputError(f"--encoding {request.encoding!r} is unknown; try cp1252") from None
    try:
        with file:
            if suffix in {".jsonl", ".ndjson", ".json"}:
                return read_json_lines(file, str(path), path.stem)
            return read_delimited(file, str(path), path.stem, request)
    except UnicodeError:
        raise InputError(
            f"{path} is not {request.encoding or 'UTF-8'} text; save it as UTF-8, "
            "or name its encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from None
