import os

import pytest

from ff_ros.nodes import transport

VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"


@pytest.fixture
def unconfigured(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(transport, "SHARED_MEMORY", tmp_path)
    monkeypatch.setattr(transport, "LEAST_FREE_BYTES", 0)
    monkeypatch.chdir(tmp_path)


def test_fast_dds_gets_our_profile_by_default(unconfigured):
    transport.make_room_for_large_messages()
    assert os.environ[VARIABLE] == os.environ["FASTDDS_DEFAULT_PROFILES_FILE"] == str(transport.PROFILE)


@pytest.mark.parametrize("name", transport.USERS_VARIABLES)
def test_a_users_variable_stands(unconfigured, name):
    os.environ[name] = "theirs"
    transport.make_room_for_large_messages()
    assert str(transport.PROFILE) not in os.environ.values()


def test_a_profile_in_the_working_directory_stands(unconfigured, tmp_path):
    (tmp_path / "DEFAULT_FASTRTPS_PROFILES.xml").touch()
    transport.make_room_for_large_messages()
    assert VARIABLE not in os.environ


def test_scarce_shared_memory_is_left_alone(unconfigured, monkeypatch):
    monkeypatch.setattr(transport, "LEAST_FREE_BYTES", 2**62)
    transport.make_room_for_large_messages()
    assert VARIABLE not in os.environ
