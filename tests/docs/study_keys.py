"""The keys that a study file may have, from the classes that read them."""

import functools

from robustness.plugins.catalog import PluginCatalog
from robustness.plugins.plugin import installed
from robustness.study import analysis, axes, file, grids, groups, refinement

TOP = set(file._StudyKeys.model_fields)


@functools.cache
def below():
    """For each key of the top that has keys, those at any depth below it. Labels are not keys."""
    catalog = PluginCatalog(None)
    axis = {*axes._RangeKeys.model_fields}
    settings = {
        key
        for name in installed("workload")
        for key in catalog.workload(name, name).settings.model_fields
    }
    hyperparameters = {"lr"} | {
        key
        for name in installed("optimizer")
        for key in catalog.optimizer(name, name).hyperparameters()
    }
    refine = {*refinement.RefineKeys.model_fields}
    of_entry = {*grids.RESERVED, *grids.SearchKeys.model_fields, "groups", *groups.GROUP_KEYS}
    return {
        "tasks": settings | axis | {"workload", "vary"},
        "grid": hyperparameters | axis,
        "optimizers": hyperparameters | axis | refine | of_entry,
        "refine": refine,
        "resources": {*file.Resources.model_fields},
        "analysis": {*analysis._AnalysisKeys.model_fields, *hyperparameters},
    }
