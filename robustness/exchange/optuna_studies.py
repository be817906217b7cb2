"""The studies of an Optuna storage as a sheet."""

import math
from typing import Any

import optuna
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from robustness.errors import InputError, unknown
from robustness.exchange.optuna_storage import OURS, opened, shown
from robustness.exchange.request import ImportOptions
from robustness.exchange.sheet import Sheet, check_size, listing, records_table
from robustness.study.resolved import Level, Metric

_Entry = tuple[optuna.Study, FrozenTrial, dict[str, Any], dict[str, Any]]
"""A trial with the columns that have first claim to their names, and then its attributes."""

_MARKS = {
    "tpe:": "tpe",
    **dict.fromkeys(["gp:", "cma:", "sepcma:", "cmawm:", "nsga"], "adaptive"),
    "grid_id": "grid",
}


def read_optuna(location: str, request: ImportOptions) -> Sheet:
    """A row for each trial: its study, number, state, values, params and user attributes."""
    source = shown(location)
    with opened(location, create=False) as storage:
        names = optuna.get_all_study_names(storage)
        for name in request.studies:
            if name not in names:
                raise InputError(f"--study: {source}: {unknown('study', name, names)}")
        names = list(dict.fromkeys(request.studies)) or names
        if not names:
            raise InputError(f"{source} holds no studies")
        studies = [optuna.load_study(study_name=name, storage=storage) for name in names]
        if all(OURS in study.user_attrs for study in studies):
            return _exported(source, studies)
        labels = [request.columns.get(role) for role in ("task", "optimizer", "seed")]
        if len(studies) > 1 and "study" not in [*labels, *request.params]:
            raise InputError(
                f"{source} holds several studies: {listing(names, 20)}. Choose one with --study, "
                "or say what tells them apart with --task study, --optimizer study or --seed study"
            )
        return _foreign(source, studies, request)


def _foreign(source: str, studies: list[optuna.Study], request: ImportOptions) -> Sheet:
    objectives = _objectives(studies[0])
    for study in studies[1:]:
        if _objectives(study) != objectives:
            raise InputError(
                f"{source}: the studies {studies[0].study_name!r} and {study.study_name!r} differ "
                "in their objectives or directions; import them apart, with --study"
            )
    trials = []
    for study in studies:
        for trial in study.get_trials(deepcopy=False):
            values = dict(zip(objectives, _values(trial, len(objectives)), strict=True))
            trials.append((study, trial, {"state": trial.state.name, **values}, trial.user_attrs))
    sheet = _sheet(source, studies[0].study_name if len(studies) == 1 else "optuna", trials)
    for name, direction in objectives.items():
        sheet.directions[name] = "max" if direction == StudyDirection.MAXIMIZE else "min"
    if len(objectives) == 1:
        [sheet.roles["score"]] = objectives
        sheet.aliases["value"] = sheet.roles["score"]
    if any(trial.state == TrialState.FAIL for _, trial, _, _ in trials):
        sheet.notes.append(
            "Optuna records a NaN score and a crash alike, as FAIL; "
            "--treat fail=diverged counts them as diverged."
        )
    samplers = {study.study_name: _sampler(study) for study in studies}
    for row, (study, *_) in enumerate(trials):
        if sampler := samplers[study.study_name]:
            sheet.samplers[row] = sampler
    if not request.sampler and not all(samplers.values()):
        sheet.notes.append(
            "The storage does not say which sampler ran, so its trials are taken as an even "
            "sample. If it was TPE, which is Optuna's default, import again with --sampler tpe."
        )
    return sheet


def _sampler(study: optuna.Study) -> str | None:
    """A storage never names the sampler, but some leave their own notes on the trials."""
    keys = {key.lower() for trial in study.get_trials(False) for key in trial.system_attrs}
    marked = (name for mark, name in _MARKS.items() if any(key.startswith(mark) for key in keys))
    return next(marked, None)


def _objectives(study: optuna.Study) -> dict[str, StudyDirection]:
    """Named as in Optuna's `trials_dataframe`, unless the study names them."""
    count = len(study.directions)
    plain = ["value"] if count == 1 else [f"values_{index}" for index in range(count)]
    return dict(zip(study.metric_names or plain, study.directions, strict=True))


def _values(trial: FrozenTrial, count: int) -> list[Any]:
    if trial.values is not None:
        return list(trial.values)
    # Optuna keeps no NaN as a value, but it does among the reported steps.
    last = trial.intermediate_values[trial.last_step] if trial.last_step is not None else 0.0
    return [None if math.isfinite(last) else last] * count


def _exported(source: str, studies: list[optuna.Study]) -> Sheet:
    trials: list[_Entry] = []
    tasks: dict[str, dict[str, Any]] = {}
    for study in studies:
        about = study.user_attrs[OURS]
        if tasks.setdefault(about["task"], about)["task_digest"] != about["task_digest"]:
            raise InputError(
                f"{source} holds different tasks under the name {about['task']!r}; "
                "choose one's studies with --study"
            )
        # A trial that failed, and was retried after an export, is there twice.
        latest = {t.user_attrs.get("trial_id", t.number): t for t in study.get_trials(False)}
        for trial in latest.values():
            attrs = dict(trial.user_attrs)
            own = {"task": about["task"], "optimizer": about["optimizer"], "value": trial.value}
            own |= {"state": attrs.pop("status", trial.state.name)}
            own |= {key: attrs.pop(key, None) for key in ("seed", "initial_score")}
            trials.append((study, trial, own, {}))
    sheet = _sheet(source, studies[0].user_attrs[OURS]["study"], trials)
    sheet.roles |= {"score": "value", "task": "task"}
    sheet.scores = {name: (a["score"], Metric(**a["metric"])) for name, a in tasks.items()}
    sheet.scorers = {name: about.get("scorer") for name, about in tasks.items()}
    sheet.levels = {name: Level(**a["level"]) for name, a in tasks.items() if a.get("level")}
    sheet.aliases |= {about["score"]: "value" for about in tasks.values()}
    for row, (_, trial, _, _) in enumerate(trials):
        kept: dict[str, dict[int, Any]] = {
            "error": sheet.errors,
            "sampler": sheet.samplers,
            "suggestion": sheet.suggestions,
        }
        for key in kept.keys() & trial.user_attrs.keys():
            kept[key][row] = trial.user_attrs[key]
    return sheet


def _sheet(source: str, name: str, trials: list[_Entry]) -> Sheet:
    """Columns keep their bare names where they can, and answer to `trials_dataframe`'s too."""
    check_size(source, rows=len(trials))
    taken = {"study", "number", *(key for _, _, own, _ in trials for key in own)}
    params = _names([key for _, trial, _, _ in trials for key in trial.params], "params_", taken)
    attrs = _names([key for *_, more in trials for key in more], "user_attrs_", taken | set(params))
    records = (
        {"study": study.study_name, "number": trial.number, **own}
        # None among a param's choices is a setting, not the lack of one.
        | {params[key]: "None" if value is None else value for key, value in trial.params.items()}
        | {attrs[key]: value for key, value in more.items()}
        for study, trial, own, more in trials
    )
    places = [f"trial {trial.number} of study {study.study_name!r}" for study, trial, *_ in trials]
    return Sheet(
        source,
        name,
        records_table(records),
        places.__getitem__,
        roles={"state": "state"},
        hyperparameters=list(params.values()),
        aliases={f"params_{key}": column for key, column in params.items()}
        | {f"user_attrs_{key}": column for key, column in attrs.items()},
    )


def _names(keys: list[str], prefix: str, taken: set[str]) -> dict[str, str]:
    return {key: prefix + key if key in taken else key for key in keys}
