"""Simulated data in the forms that the engine takes."""

from dataclasses import replace

import numpy as np

from itemlab.irt.estimation.estimate import identify
from itemlab.irt.estimation.search import LogPosterior
from itemlab.irt.likelihood.marginal import Layout, Likelihood
from itemlab.irt.likelihood.quadrature import choose_grid
from itemlab.irt.model.priors import Prior, PriorChoice
from itemlab.irt.model.specification import Sample
from itemlab.irt.model.structure import Structure
from itemlab.responses.cells import Cells


def sample_of(data):
    names = sorted({name for name in data.testlet if name})
    declared = np.array([names.index(name) if name else -1 for name in data.testlet])
    cells = Cells.of_matrix(np.nan_to_num(data.scores, nan=-1).astype(int))
    return Sample(cells, tuple(data.names), tuple(names), declared, np.arange(len(data.scores)))


def target_at_random_point(data, model, population=None, dimension=None):
    sample = replace(sample_of(data), population=population, dimension=dimension)
    testlet = sample.testlet if model.effect != "none" else np.full(len(sample.items), -1)
    layout = Layout(sample.cells, testlet, population=population)
    structure = Structure.of(sample, testlet, model, identify(layout, model, 2))
    x = structure.start(sample.cells, model, population) + np.random.default_rng(3).uniform(-0.08, 0.08, len(structure))
    grid = choose_grid(layout, structure.items, structure.params(x), 1)
    return LogPosterior(
        Likelihood(layout, structure.items, grid), structure, Prior.of(structure, model, PriorChoice(), 150)
    ), x
