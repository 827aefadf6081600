"""Fixtures that several test modules use."""

import pytest


@pytest.fixture(scope="session")
def _local_cluster():
    distributed = pytest.importorskip("distributed")
    import dask

    # The survivors of a killed worker would otherwise go on calling it for half a minute.
    with dask.config.set({"distributed.comm.timeouts.connect": "3s"}):
        local = distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        )
    with local:
        yield local


@pytest.fixture
def cluster(_local_cluster):
    """Two worker processes on loopback. One that a test kills is replaced."""
    _local_cluster.wait_for_workers(2)
    return _local_cluster
