import pytest
from hypothesis import settings

import fastrec as fr
from bench.workloads import extra_file
from fastrec.io.download import find_local

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def planted():
    return fr.split.random(fr.datasets.synthetic((300, 200, 12_000)))


@pytest.fixture(scope="session")
def planted_tags():
    return fr.split.leave_last(fr.datasets.synthetic_tags((300, 200, 12_000)), 0.3)


@pytest.fixture(scope="session")
def real():
    """A public data set's name, or a file's path, if it is on this machine."""

    def require(name):
        try:
            return extra_file(name) if "/" in name else (find_local(name) and name) or extra_file(name)
        except FileNotFoundError as error:
            pytest.skip(str(error))

    return require


@pytest.fixture(scope="session")
def u_folds(real):
    return fr.datasets.load_splits(real("ml-100k"), "u")


@pytest.fixture(scope="session")
def ua(real):
    return fr.datasets.load_splits(real("ml-100k"), "ua")[0]
