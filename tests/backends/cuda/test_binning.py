import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.backends.cuda import gpu, raw, transfer
from hornbeam.backends.cuda.sources import address
from hornbeam.data import find_bins
from tests.tables import CATEGORICAL, binned, fit, mixed_table

ODD = [np.nan, np.inf, -np.inf, -0.0, 1e-36, -1e-40, 1e-34, -0.5, 2.7, 1e4, -3, 6e-8, 65504]


def assert_same_rows(found, expected):
    assert not isinstance(found.rows.narrow, np.ndarray)
    for name in ("offsets", "values", "ranges", "density"):
        assert getattr(found.bins, name).tobytes() == getattr(expected.bins, name).tobytes()
    for ours, theirs in zip(found.rows.on_host(), expected.rows, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert np.array_equal(found.has_missing, expected.has_missing)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "g", ">f4", "?", "i1", "u2", "i4", "i8", "u8"])
def test_every_type_and_layout(card, monkeypatch, dtype):
    monkeypatch.setattr(raw, "STAGING_BYTES", 9000)
    x = np.random.default_rng(0).normal(size=(301, 35)) * 40
    x = (abs(x) if "u" in dtype else x > 0 if dtype == "?" else x).astype(dtype)
    views = [x, np.asfortranarray(x), x[::-2, ::3]]
    for view in views:
        assert_same_rows(binned(view, device_type="cuda"), binned(view))
    if dtype not in ("g", ">f4"):
        on_device = card.to_device(x)[::-2, 1::3]
        assert_same_rows(binned(on_device, device_type="cuda"), binned(x[::-2, 1::3]))


@pytest.mark.parametrize("rule", [{}, {"zero_as_missing": True}, {"use_missing": False}])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_odd_values_and_unseen_categories(card, dtype, rule):
    x = mixed_table(900)[0]
    reference = binned(x, CATEGORICAL, max_bin=500, min_data_in_bin=1, **rule)
    found = binned(x, CATEGORICAL, max_bin=500, min_data_in_bin=1, device_type="cuda", **rule)
    assert_same_rows(found, reference)
    x[: len(ODD)] = np.array(ODD)[:, None]
    x = x.astype(dtype)
    expected = binned(x, CATEGORICAL, reference)
    assert_same_rows(binned(x, CATEGORICAL, reference, device_type="cuda"), expected)


def awkward_columns(random, rows):
    normal, share = random.normal(size=rows), random.random(rows)
    extremes = [np.finfo(float).max, -np.finfo(float).max, 2.0**1009, 1.0, np.nextafter(1, 2)]
    odd = [value for value in ODD if value != -1e-40] + extremes
    return np.column_stack(
        [
            normal,
            normal.astype(np.float32),
            np.where(share < 0.5, 0, normal),
            np.where(share < 0.3, np.nan, np.where(share < 0.6, 1.5, normal)),
            random.zipf(1.3, rows) * random.choice([-1, 1], rows),
            np.round(normal * 30),
            random.choice(odd, rows),
            random.choice([2.0**1009, np.nan, 0], rows),
            np.full(rows, np.nan),
            np.zeros(rows),
            random.integers(-1, 40, rows),
        ]
    )


@pytest.mark.parametrize("seed", range(12))
def test_edges_equal_the_hosts(card, tmp_path, seed):
    random = np.random.default_rng(seed)
    x = awkward_columns(random, [1, 2, 40, 2048, 2049, 5000][seed % 6])
    (forced := tmp_path / "bins.json").write_text('[{"feature": 1, "bin_upper_bound": [0.25]}]')
    params = {
        "max_bin_by_feature": random.choice([2, 3, 16, 63, 255, 3000], x.shape[1]).tolist(),
        "min_data_in_bin": int(random.choice([1, 3, 50])),
        "bin_construct_sample_cnt": 1500 if seed > 8 else 200_000,
        "forcedbins_filename": str(forced) if seed % 5 == 0 else "",
        "zero_as_missing": seed % 3 == 1,
        "use_missing": seed % 4 != 1,
    }
    expected = binned(x, [10], **params)
    for table in (x, card.to_device(x)):
        assert_same_rows(binned(table, [10], device_type="cuda", **params), expected)
    assert "survey_features" in card.launched


def test_a_frame_of_mixed_columns(card):
    number = np.arange(70_001)
    frame = pd.DataFrame(
        {
            "flag": number % 3 == 0,
            "real": np.sin(number),
            "small": (number % 11).astype(np.int16),
            "kind": pd.Categorical.from_codes(number % 4 - 1, ["a", "b", "c"]),
        }
    )
    assert_same_rows(binned(frame, ["kind"], device_type="cuda"), binned(frame, ["kind"]))


def test_a_device_array_is_read_where_it_lies(card, monkeypatch):
    x, signal = mixed_table(3000)
    params = {"num_leaves": 4}
    on_device, moved = card.to_device(x), []
    kind = type(card.open())
    copy = kind.copy
    monkeypatch.setattr(kind, "copy", lambda *given: (moved.append(given[-1]), copy(*given))[1])
    monkeypatch.setattr(find_bins, "sample_features", None)
    booster = fit(params | {"device_type": "cuda"}, on_device, signal, 1)
    assert sum(moved) < x.nbytes / 3
    monkeypatch.undo()
    assert booster.model_to_string() == fit(params, x, signal, 1).model_to_string()


def test_a_dataset_binned_on_one_device_serves_the_other(card, tmp_path):
    x, signal = mixed_table(500)
    params = {"num_leaves": 4, "verbosity": -1}
    expected = hb.train(params, hb.Dataset(x, signal), 1).model_to_string()
    data = hb.Dataset(x, signal, params={"device_type": "cuda"}).construct()
    assert hb.train(params | {"device_type": "cpu"}, data, 1).model_to_string() == expected
    data.save_binary(tmp_path / "rows.bin")
    saved = hb.Dataset(tmp_path / "rows.bin")
    assert hb.train(params | {"device_type": "cuda"}, saved, 1).model_to_string() == expected


@pytest.mark.parametrize("size", [0, 1000, 1001, 2000, 4999])
def test_large_copies_go_in_pieces(card, monkeypatch, size):
    monkeypatch.setattr(transfer, "PIECE_BYTES", 1000)
    array = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    with gpu.open_gpu() as device:
        there = device.empty((size,), np.uint8)
        transfer.upload(device, address(there), array, threads=2)
        assert np.array_equal(there.get(), array)
        back = transfer.download(device, np.empty(size, np.uint8), address(there), threads=2)
    assert np.array_equal(back, array)


@pytest.mark.gpu
def test_dlpack_tensors_on_another_stream(real):
    import cupy

    class Tensor:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    x, signal = mixed_table(3000)
    with cupy.cuda.Stream(non_blocking=True):
        booster = fit({"device_type": "cuda"}, Tensor(cupy.asarray(x)), cupy.asarray(signal))
        assert np.array_equal(booster.predict(Tensor(cupy.asarray(x))), booster.predict(x))
    assert booster.model_to_string() == fit({}, x, signal).model_to_string()
