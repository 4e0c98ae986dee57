import pytest


@pytest.fixture(autouse=True)
def _one_task_at_a_time():
    import dask

    with dask.config.set(scheduler="synchronous"):
        yield
