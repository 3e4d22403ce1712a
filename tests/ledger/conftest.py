import pytest

from tests.ledger.project import Project


@pytest.fixture
def project(lab):
    return Project(lab)
