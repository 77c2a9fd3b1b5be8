import pytest

from hornbeam.runtime.files import atomic_write


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "model.txt"
    path.write_text("old")
    with pytest.raises(RuntimeError), atomic_write(path) as file:
        file.write(b"new")
        raise RuntimeError
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_link_is_written_through_and_permissions_are_kept(tmp_path):
    path, link = tmp_path / "model.txt", tmp_path / "latest"
    path.write_text("old")
    path.chmod(0o600)
    link.symlink_to(path)
    with atomic_write(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_missing_folder_is_reported_under_the_name_given(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no/model\.txt"):
        atomic_write(tmp_path / "no/model.txt").__enter__()


def test_a_file_that_cannot_be_replaced_leaves_the_new_one_beside_it(tmp_path, monkeypatch):
    def in_use(*_):
        raise PermissionError(13, "Access is denied")

    path = tmp_path / "model.txt"
    path.write_text("old")
    monkeypatch.setattr(type(path), "replace", in_use)
    with pytest.raises(PermissionError, match="has it open") as caught, atomic_write(path) as file:
        file.write(b"new")
    (kept,) = set(tmp_path.iterdir()) - {path}
    assert (path.read_text(), kept.read_text()) == ("old", "new")
    assert str(kept) in caught.value.strerror
