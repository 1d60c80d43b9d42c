import errno
import os
import subprocess
from pathlib import Path

import pytest

from secmig.cli import machine
from secmig.hosts.images import cache, contents
from secmig.hosts.images.cache import Image
from secmig.records.errors import MachineError
from secmig.study import preflight

DAMAGE = {
    "missing": (Path.unlink, "is missing"),
    "truncated": (lambda path: os.truncate(path, 3), "has 3 bytes, and had 6"),
    "changed": (lambda path: path.write_text("KERNEL"), "has changed"),
}
FILES = ["boot/vmlinuz", "root/boot/vmlinuz"]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SECMIG_CACHE", str(tmp_path / "cache"))


def tiny(file, *parts, name="tiny"):
    """An image that is built, as the next process finds it, and the list of its builds."""
    builds = []

    def build(folder):
        builds.append(folder)
        (folder / file).parent.mkdir(parents=True)
        (folder / file).write_text("kernel")
        (folder / file).with_name("empty").touch()
        if file.startswith("root/"):
            (folder / "root/outside").symlink_to("/")
            (folder / "root/dangling").symlink_to("nowhere")
            os.mkfifo(folder / "root/fifo")

    Image(name, ["recipe", *parts], build).ensure()
    return Image(name, ["recipe", *parts], build), builds


def refuse(monkeypatch, method, number):
    def refused(path, *_, **__):
        raise OSError(number, os.strerror(number), str(path))

    monkeypatch.setattr(Path, method, refused)


def test_an_images_name_comes_from_its_recipe_as_it_did_in_the_release():
    assert Image("tiny", ["recipe"], print).path.name == "tiny-b2df2f8ef3f20edb"


@pytest.mark.parametrize("file", FILES)
def test_a_whole_image_is_not_built_again(file):
    image, builds = tiny(file)
    assert (image.damage(), image.ensure(), image.repair()) == (None, image.path, image.path)
    assert len(builds) == 1


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_named_and_the_image_rebuilt(file, kind, caplog):
    (image, builds), (plant, words) = tiny(file), DAMAGE[kind]
    plant(image.path / file)
    assert image.damage() == f"{file} {words}"
    image.ensure()
    assert len(builds) == (1 if kind == "changed" else 2)
    image.repair()
    assert ((image.path / file).read_text(), len(builds)) == ("kernel", 2)
    assert caplog.text.count(f"{image.path} is damaged: {file} {words}") == 1
    assert list(cache.cache_folder().glob("*.partial")) == []


@pytest.mark.parametrize("name", [contents.LISTING, contents.CHECKSUMS])
def test_a_damaged_list_of_files_is_damage(name):
    image, builds = tiny(FILES[0])
    (image.path / name).write_text("")
    image.ensure()
    assert (len(builds), image.damage()) == (2, None)


def test_sha256sum_accepts_an_images_checksums():
    image, _ = tiny(FILES[0])
    checked = subprocess.check_output(["sha256sum", "-c", contents.CHECKSUMS], cwd=image.path)
    assert checked.split()[::2] == [b"boot/empty:", b"boot/vmlinuz:"]


def test_an_image_is_examined_once_in_a_process_and_built_again_once_discarded():
    image, builds = tiny(FILES[0])
    (image.ensure() / FILES[0]).unlink()
    image.ensure()
    assert len(builds) == 1
    image.discard()
    assert (image.path.exists(), image.damage()) == (False, None)
    assert (image.ensure() / FILES[0]).exists()


@pytest.mark.parametrize("file", FILES)
def test_an_image_of_the_release_needs_no_rebuild_and_no_write(file):
    image, builds = tiny(file)
    (image.path / contents.LISTING).unlink()
    (cache.cache_folder() / "tiny.lock").unlink()
    before = sorted(os.walk(cache.cache_folder()))
    image.repair()
    assert (len(builds), sorted(os.walk(cache.cache_folder()))) == (1, before)


@pytest.mark.parametrize("kind", DAMAGE)
def test_an_image_of_the_release_is_checked_against_its_checksums(kind):
    image, _ = tiny(FILES[0])
    (image.path / contents.LISTING).unlink()
    DAMAGE[kind][0](image.path / FILES[0])
    assert image.damage().startswith(FILES[0])


def test_a_root_that_only_its_owner_may_read_is_left_alone(monkeypatch):
    image, builds = tiny(FILES[1])
    refuse(monkeypatch, "open", errno.EACCES)
    assert (image.repair(), len(builds)) == (image.path, 1)


def test_a_damaged_image_that_cannot_be_rebuilt_says_so_and_stays(monkeypatch):
    image, _ = tiny(FILES[0])
    (image.path / FILES[0]).unlink()
    refuse(monkeypatch, "mkdir", errno.EROFS)
    with pytest.raises(MachineError, match=r"cannot rebuild the damaged tiny image.*Read-only"):
        image.ensure()
    assert image.path.is_dir()


def test_secmig_images_rebuilds_a_changed_root_and_fetches_none_that_is_absent(monkeypatch):
    (root, root_builds), (absent, _) = tiny(FILES[1], name="root"), tiny(FILES[1], name="absent")
    image, _ = tiny(FILES[0], root, absent)
    absent.discard()
    (root.path / FILES[1]).write_text("KERNEL")
    monkeypatch.setattr(preflight, "images_of", lambda plan: [image])
    machine.images()
    assert (len(root_builds), root.damage(), absent.path.exists()) == (2, None, False)


def test_a_user_borrows_roots_image_and_replaces_a_damaged_one_with_their_own(
    tmp_path, monkeypatch
):
    image, builds = tiny(FILES[0])
    monkeypatch.setattr(cache, "SHARED", (shared := image.path).parent)
    monkeypatch.delenv("SECMIG_CACHE")
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path / "home")
    assert (image.repair(), len(builds)) == (shared, 1)
    (shared / FILES[0]).write_text("KERNEL")
    assert (image.repair().parent, image.damage(), shared.exists()) == (
        tmp_path / "home",
        None,
        True,
    )
