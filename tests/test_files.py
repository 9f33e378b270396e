"""What `save` may replace, and who can read what it writes."""

import os
import stat
import sys

import polars_bayes as pb
import pytest
from support import regression_frame

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs FIFOs or POSIX modes")


@pytest.fixture(scope="module")
def fit():
    return pb.lmb("y ~ x", regression_frame(20))


@pytest.fixture
def path(tmp_path):
    (tmp_path / "fit.pb").write_text("old")
    return tmp_path / "fit.pb"


def test_a_read_only_file_is_kept(fit, path):
    path.chmod(0o444)
    with pytest.raises(PermissionError, match=r"read-only.*fit\.pb"):
        fit.save(path)
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


@posix_only
def test_a_fifo_is_kept(fit, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        fit.save(tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666], ids=oct)
def test_the_copy_is_never_more_open_than_the_file(fit, path, mode, monkeypatch):
    modes, real_open = [], os.open

    def note(descriptor):
        modes.append(stat.S_IMODE(os.fstat(descriptor).st_mode))
        return descriptor

    path.chmod(mode)
    os.utime(path, (0, 0))
    monkeypatch.setattr(os, "open", lambda *arguments: note(real_open(*arguments)))
    monkeypatch.setattr(os, "fsync", note)
    fit.save(path)
    assert modes == [0o600, mode]
    assert stat.S_IMODE(path.stat().st_mode) == mode
    assert path.stat().st_mtime > 0
    assert pb.load(path).n == 20


@posix_only
def test_the_owner_and_group_are_kept(fit, path):
    if os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    os.chown(path, 1234, 4321)
    fit.save(path)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 4321)


@posix_only
def test_a_new_file_has_the_usual_mode(fit, path):
    fit.save(path.with_name("new.pb"))
    assert path.with_name("new.pb").stat().st_mode == path.stat().st_mode
