"""Reads a file as `compare` does, without the simulations."""

from producer_sim.compare.reading.dataset import read_dataset


def read(path, sheet=None, **columns):
    return read_dataset(path, {role: [name] for role, name in columns.items()}, sheet)


def only_test(dataset):
    [test] = dataset.tests.values()
    return test


def counts(dataset):
    test = only_test(dataset)
    totals = zip(test.impressions.sum(axis=0).tolist(), test.clicks.sum(axis=0).tolist(), strict=True)
    return dict(zip(test.ads, totals, strict=True))


def winner(dataset):
    return only_test(dataset).finding.winner


def winners(dataset):
    return {name: test.finding.winner for name, test in dataset.tests.items()}
