import pytest
from users import started_cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """One for a whole file, with the users of users.NAMES."""
    with started_cluster(tmp_path_factory.mktemp("cluster"), "--jobs", 1) as made:
        yield made
