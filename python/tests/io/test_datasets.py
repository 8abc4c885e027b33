import hashlib
import os
import runpy
import shutil
import subprocess
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import kl_div

import rsmtune as rt
from rsmtune.io import datasets
from support import ROOT, python

pytestmark = pytest.mark.realdata
DATA = Path(os.environ.get("RSMTUNE_DATA", ""))
prepare = runpy.run_path(str(ROOT / "data-scripts" / "prepare.py"))


@pytest.fixture(scope="module")
def tables():
    return {protocol: prepare["benchmark_table"](protocol) for protocol in ("cleaned", "raw")}


def test_both_editions_load_alike(capsys):
    old, new = (rt.load("freMTPL2freq", edition=edition) for edition in ("2017", "current"))
    assert [(len(t), t.ClaimNb.sum()) for t in (old, new)] == [(678_013, 36_102), (677_991, 26_444)]
    assert old.dtypes.astype(str).to_dict() == new.dtypes.astype(str).to_dict()
    assert 100_000 in set(new.IDpol)
    assert "current edition, from the RSMTUNE_DATA folder" in capsys.readouterr().err


def test_cleaning(tables):
    table = tables["cleaned"]
    assert (len(table), table.ClaimNb.sum(), table.Exposure.max()) == (678_007, 26_383, 1)


@pytest.mark.parametrize(
    ("protocol", "formula", "parameters", "learn", "test"),
    [
        ("cleaned", "1", 1, 0.2521319, 0.2544541),
        ("cleaned", "glm1", 49, 0.2410149, 0.2414630),
        ("cleaned", "glm2", 48, 0.2409105, 0.2411253),
        ("cleaned", "glm3", 50, 0.2408439, 0.2410223),
        ("raw", "1", 1, 0.3293518, 0.3386149),
        ("raw", "glm2_raw", 48, 0.3125674, 0.3214902),
    ],
)
def test_published_glms(tables, protocol, formula, parameters, learn, test):
    table = tables[protocol]
    x, rows = table.drop(columns=["IDpol", "ClaimNb", "Exposure", "test"]), ~table.test
    model = rt.GLM(formula).fit(x[rows], table.ClaimNb[rows], exposure=table.Exposure[rows])
    deviance = 2 * kl_div(table.ClaimNb, model.predict(x, exposure=table.Exposure))
    assert len(model.coefficients_) == parameters
    assert [deviance[rows].mean(), deviance[~rows].mean()] == pytest.approx([learn, test], abs=1e-6)


@pytest.mark.r
@pytest.mark.parametrize("protocol", ["cleaned", "raw"])
def test_r_draws_the_published_split(tables, protocol):
    drawn = prepare["draw_test_rows"](len(tables[protocol]), prepare["SEEDS"][protocol])
    np.testing.assert_array_equal(drawn, np.flatnonzero(tables[protocol].test))


@pytest.fixture
def mirror(tmp_path):
    """A loopback server with upstream's layout, and the file that it serves."""
    path = tmp_path / "site" / datasets.RELEASES["freMTPL2sev"]["2017"].folder / "freMTPL2sev.rda"
    path.parent.mkdir(parents=True)
    shutil.copyfile(DATA / "casdatasets-2017" / path.name, path)
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield (
            {
                "RSMTUNE_MIRROR": f"http://127.0.0.1:{server.server_port}",
                "RSMTUNE_CACHE": str(tmp_path / "cache"),
                "RSMTUNE_DATA": "",
                "NO_PROXY": "127.0.0.1",
            },
            path,
        )
        server.shutdown()


def test_a_download_is_checked_and_cached(mirror, monkeypatch):
    environment, served = mirror
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    load = partial(rt.load, "freMTPL2sev", installed=lambda name: None)
    whole = served.read_bytes()
    served.write_bytes(whole[:5000])
    with pytest.raises(rt.SetupError, match="SHA256"):
        load()
    served.write_bytes(whole)
    assert load().attrs == {"source": "a pinned download", "edition": "2017"}
    served.unlink()
    assert len(load()) == 26_639


@pytest.mark.r
def test_rpy2_reads_an_installed_casdatasets(tmp_path, tables, mirror):
    package, library = tmp_path / "CASdatasets", tmp_path / "library"
    (package / "data").mkdir(parents=True)
    library.mkdir()
    for path in (DATA / "casdatasets-2017").iterdir():
        shutil.copyfile(path, package / "data" / path.name)
    (package / "data" / "other.R").write_text("other <- data.frame(a = c('x', NA), b = 1:2)")
    fields = "Package: CASdatasets\nVersion: 1.0\nTitle: Data\nDescription: Data.\nLicense: GPL\n"
    (package / "DESCRIPTION").write_text(fields)
    (package / "NAMESPACE").touch()
    subprocess.run(["R", "CMD", "INSTALL", "-l", library, package], check=True, capture_output=True)
    code = f"import rsmtune; rsmtune.load('freMTPL2freq', cleaned=True).to_parquet(r'{tmp_path}/t')"
    assert "through rpy2" in python("-c", code, R_LIBS=str(library), **mirror[0])
    code = "import rsmtune; print(rsmtune.load('other').isna().sum().tolist())"
    assert "[1, 0]" in python("-c", code, R_LIBS=str(library), **mirror[0])
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "t"), tables["cleaned"].drop(columns="test")
    )


def test_the_2017_file_loads_without_r():
    code = "import sys; sys.modules['rpy2'] = None; import rsmtune; rsmtune.load('freMTPL2freq')"
    assert "678,013 rows, 2017 edition" in python("-c", code, PATH="")


@pytest.mark.parametrize(
    ("name", "path"), [("LGPIF", "."), ("ausprivauto0405", "casdatasets-current")]
)
def test_the_other_data_sets_load_and_are_pinned(name, path):
    release = datasets.RELEASES[name]["current"]
    assert len(rt.load(name)) == release.rows
    assert hashlib.sha256((DATA / path / f"{name}.rda").read_bytes()).hexdigest() == release.sha256
