"""Naming the cells of a case that no fitted numbers can make possible."""

from collections.abc import Mapping

import numpy as np

from bnx.analysis.learn.data import Data
from bnx.analysis.learn.sample import log_prob
from bnx.errors import ImpossibleEvidenceError
from bnx.model.forms.base import Form
from bnx.model.network import Network


def ruled_out(
    network: Network, forms: Mapping[int, Form], data: Data, case: int
) -> ImpossibleEvidenceError:
    """It names the cells if they are those of one variable and its parents."""
    row = data.subset(slice(case, case + 1))

    def cell(variable: int) -> str:
        [value], states = row.values(variable), network.variables[variable].states
        return f"{network.names[variable]}={states[value] if states else format(value, '.15g')}"

    conflict, advice = [], " (`bnx infer --cases` names the cells)"
    for variable in network.order:
        family = [*network.parents[variable], variable]
        if all(row.is_known(own).all() for own in family):
            form = forms.get(variable, network.variables[variable].form)
            given = {network.names[parent]: row.values(parent) for parent in family[:-1]}
            if np.all(log_prob(form, row.values(variable), given).log == -np.inf):
                conflict, advice = list(map(cell, family)), ""
                break
    where = f"{data.place(case)}, whatever the fitted numbers{advice}"
    return ImpossibleEvidenceError(conflict).at(where)
