import pytest

from tidecast.core.atomic import create_atomically, replace_atomically


def test_failed_write_keeps_the_previous_content_and_leaves_no_file(tmp_path):
    target_path = tmp_path / "output" / "file.txt"
    with replace_atomically(target_path) as temporary_path:
        temporary_path.write_text("first")
    with pytest.raises(RuntimeError), replace_atomically(target_path) as temporary_path:
        temporary_path.write_text("second")
        raise RuntimeError
    assert target_path.read_text() == "first"
    assert list(target_path.parent.iterdir()) == [target_path]


def test_directory_that_another_process_created_first_is_kept(tmp_path):
    target_directory = tmp_path / "bundle"
    with create_atomically(target_directory) as temporary_directory:
        temporary_directory.mkdir()
        (temporary_directory / "writer").write_text("second")
        target_directory.mkdir()
        (target_directory / "writer").write_text("first")
    assert (target_directory / "writer").read_text() == "first"
