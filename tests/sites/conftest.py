"""The lab hosts that the tests of `secmig check` share within a module."""

import pytest

from tests.sites.fleet import sound_fleet


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    with sound_fleet(tmp_path_factory.mktemp("checks")) as made:
        yield made


@pytest.fixture
def fleet(sound):
    yield sound
    sound.restore()
