"""Arrays on disk are read by chunks."""

import pickle
import tracemalloc

import cloudpickle
import dask
import kernalign as ka
import kernalign.dask as kd
import numpy as np
import pytest
import zarr
from kernalign.dask._sources import source
from support import assert_close, close


def as_zarr(x, path):
    return zarr.create_array(path, data=x, chunks=(2000, *x.shape[1:]))


def as_map(x, path):
    np.save(path.with_suffix(".npy"), x)
    return np.load(path.with_suffix(".npy"), mmap_mode="r")


@pytest.mark.parametrize("store", [as_zarr, as_map])
def test_a_store_is_never_held_whole(store, tmp_path, rng):
    x, y = rng.normal(size=(40_000, 50)), np.arange(40_000) % 3
    stored = store(x, tmp_path / "x"), store(y, tmp_path / "y")
    with dask.config.set({"scheduler": "sync", "array.chunk-size": "1MiB"}):
        kd.fit_lda(x[:99], y[:99])  # Imports are not counted.
        tracemalloc.start()
        try:
            model = kd.fit_lda(*stored)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < x.nbytes / 2
    assert_close(model.coef, ka.LdaModel.fit(x, y).coef)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("view", [np.s_[:], np.s_[100:, 3:], np.s_[::-2, 1]])
def test_workers_get_the_path_of_a_map_and_not_its_values(view, order, tmp_path, rng):
    x = np.asarray(rng.normal(size=(5000, 8)), order=order)
    sent = cloudpickle.dumps(source(as_map(x, tmp_path / "x")[view], "x").array)
    assert len(sent) < 10_000
    array = pickle.loads(sent)
    np.testing.assert_array_equal(array.compute().squeeze(), x[view])


def test_changes_to_a_copy_on_write_map_count(tmp_path, rng):
    as_map(rng.normal(size=(50, 2)), tmp_path / "x")
    x, y = np.load(tmp_path / "x.npy", mmap_mode="c"), rng.normal(size=(50, 2))
    x[:] = y
    array = pickle.loads(pickle.dumps(source(x, "x").array))
    assert kd.cka(array, y, kernel="linear") == close(1)
