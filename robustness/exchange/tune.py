"""A Ray Tune results folder, read from its JSON files. Its pickles are never opened."""

import json
from collections import deque
from pathlib import Path
from typing import Any

from robustness.errors import InputError
from robustness.exchange.sheet import Sheet, flatten, records_table

_STATE_FILES = "experiment_state-*.json"
_PICKLED = "CLOUDPICKLE_FALLBACK"
_BOOKKEEPING = {
    *("config", "checkpoint_dir_name", "date", "done", "hostname", "node_ip", "pid", "timestamp"),
    *("iterations_since_restore", "time_since_restore", "time_this_iter_s", "should_checkpoint"),
}


def is_tune_folder(path: Path) -> bool:
    return any(path.glob(_STATE_FILES)) or any(path.glob("*/params.json"))


def read_tune(path: Path) -> Sheet:
    """A row for each trial: its `state`, its config and the last result that it reported."""
    if (path / "pbt_global.txt").exists():
        raise InputError(
            f"{path} was run by population-based training, which changes a trial's "
            "hyperparameters as it trains, so its scores belong to no one cell"
        )
    known = _known_trials(path)
    folders = sorted(known.keys() | {file.parent.name for file in path.glob("*/params.json")})
    names: list[str] = []
    configs, results, states = [], [], []
    errors = {}
    for name in folders:
        folder = path / name
        status, config = known.get(name, (None, None))
        if (folder / "params.json").exists():
            config = _json_object(folder / "params.json")
        elif _PICKLED in json.dumps(config):
            continue
        result = _last_result(folder / "result.json", status)
        if status is None:
            # A function that returns by itself never reports `done`.
            status = "ERROR" if (folder / "error.txt").exists() else "UNKNOWN"
            status = "TERMINATED" if result.get("done") is True else status
        if status == "ERROR" and (folder / "error.txt").exists():
            trace = (folder / "error.txt").read_text("utf-8", errors="replace")
            errors[len(names)] = trace.strip().rpartition("\n")[2]
        names.append(name)
        states.append(status)
        configs.append(dict(flatten(config or {})))
        results.append(_metrics(result))

    keys = dict.fromkeys(key for config in configs for key in config)
    columns = {key: f"config/{key}" if key == "state" else key for key in keys}
    rows = (
        {"state": state}
        | {columns[key]: value for key, value in config.items()}
        | {f"result/{k}" if k in keys or k == "state" else k: v for k, v in result.items()}
        for state, config, result in zip(states, configs, results, strict=True)
    )
    sheet = Sheet(
        str(path),
        path.resolve().name,
        records_table(rows),
        lambda row: f"trial {names[row]}",
        roles={"state": "state"},
        aliases={f"config/{key}": column for key, column in columns.items()},
        errors=errors,
    )
    sheet.hyperparameters = [name for name in columns.values() if len(sheet.distinct(name)) > 1]
    if left_out := len(folders) - len(names):
        sheet.notes.append(f"Trials left out, never started and with pickled settings: {left_out}.")
    if "UNKNOWN" in states:
        sheet.notes.append(
            f"No {_STATE_FILES} says whether the trials in state 'UNKNOWN' finished; "
            "if they did, add --treat unknown=finished."
        )
    finished = (r for r, state in zip(results, states, strict=True) if state == "TERMINATED")
    if len(lengths := {r.get("training_iteration") or 0 for r in finished}) > 1:
        sheet.notes.append(
            f"Finished trials ran for {min(lengths)} to {max(lengths)} iterations, so their "
            "scores are not after equal training; a scheduler may have stopped some early."
        )
    return sheet


def _known_trials(path: Path) -> dict[str, tuple[str, dict[str, Any]]]:
    """Each trial's status and config, by its folder. A resumed run adds a later state file."""
    trials = {}
    for file in sorted(path.glob(_STATE_FILES)):
        try:
            for text, _ in _json_object(file).get("trial_data", []):
                trial = json.loads(text)
                folder = Path(trial["relative_logdir"] or trial["trial_id"]).name
                trials[folder] = trial["status"], trial["config"]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{file} does not list trials as Ray Tune does ({error}); copy it again"
            ) from error
    return trials


def _json_object(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{file} is damaged ({error}); copy it again") from error


def _last_result(file: Path, status: str | None) -> dict[str, Any]:
    if not file.exists():
        return {}
    with file.open("rb") as lines:
        last = deque(filter(bytes.strip, lines), maxlen=1)
    try:
        return dict(json.loads(last[0])) if last else {}
    except (ValueError, TypeError) as error:
        if status in (None, "TERMINATED"):
            raise InputError(f"the last line of {file} is damaged; copy it again") from error
        # A trial that is running, or was killed, may be in the middle of a line.
        return {}


def _metrics(result: dict[str, Any]) -> dict[str, Any]:
    reported = {key: value for key, value in result.items() if key not in _BOOKKEEPING}
    # Tune's encoder writes a NaN that is not a Python float, such as a float32, as "null".
    return {key: "nan" if value == "null" else value for key, value in flatten(reported)}
