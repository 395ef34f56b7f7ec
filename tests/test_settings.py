import json
import os
import pickle
from pathlib import Path

import pytest

from spinguard import Config, Policy, Settings, ToolConfig

FIXTURE = Path(__file__).parent / "data" / "settings-v1.json"
TEXT = FIXTURE.read_text(encoding="utf-8")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "settings.json"


def test_a_version_1_file_opens_whole():
    settings = Settings.load(FIXTURE)
    assert settings.to_dict() == json.loads(TEXT)
    assert (settings.config.min_repeats, settings.tools.limits, settings.policy.steers) == (9, {"poll": 30}, None)
    assert not settings.enabled


@pytest.mark.parametrize(
    "settings",
    [Settings(), Settings.preset("pi-no-spin"), Settings.preset("pi-repetition-guard"), Settings.load(FIXTURE)],
)
def test_round_trips(settings, tmp_path):
    settings.save(tmp_path / "new" / "settings.json")
    for again in Settings.load(tmp_path / "new" / "settings.json"), pickle.loads(pickle.dumps(settings)):
        assert (again, hash(again), again.to_dict()) == (settings, hash(settings), settings.to_dict())


def test_only_what_the_user_set_is_saved():
    assert Settings().to_dict() == {"version": 1}
    settings = Settings(Config(sensitivity="low"), ToolConfig(count=4), Policy.preset("pi-no-spin").replace(steers=1))
    assert settings.to_dict() == {
        "version": 1,
        "config": {"sensitivity": "low"},
        "tools": {"count": 4},
        "policy": {"preset": "pi-no-spin", "steers": 1},
    }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_bom_crlf_and_blank_lines_change_nothing(path, encoding):
    path.write_bytes(("\n" + TEXT + "\n").replace("\n", "\r\n").encode(encoding))
    assert Settings.load(path) == Settings.load(FIXTURE)


def test_a_null_section_takes_its_defaults():
    assert Settings.from_dict({"version": 1, "tools": None, "enabled": None}) == Settings()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not valid JSON"),
        (TEXT[:100].encode(), "not valid JSON.*line"),
        (TEXT.encode("latin-1"), "not UTF-8"),
        (b"[" * 100_000, "not valid JSON"),
        (b" " * 2_000_000, "at most 1,048,576 bytes"),
        (b'[{"version": 1}]', "must be a JSON object"),
        (b"{}", "version is missing"),
        (b'{"version": 2, "new": 1}', "unknown version 2"),
        (b'{"version": true}', "unknown version True"),
        (b'{"version": 1, "polcy": {}}', "unknown section 'polcy'"),
        (b'{"version": 1, "tools": []}', "tools must be"),
        (b'{"version": 1, "enabled": "false"}', "enabled must be bool"),
        (b'{"version": 1, "enabled": true, "enabled": false}', "'enabled' appears twice"),
        (b'{"version": 1, "config": {"max_unit": -1}}', "config: .*max_unit"),
        (b'{"version": 1, "policy": {"cooldown": null}}', "policy: cooldown must be int or float, not None"),
        (b'{"version": 1, "policy": {"preset": "pi"}}', "policy: preset must be one of .* not 'pi'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_names_itself_and_the_cause(path, data, cause):
    path.write_bytes(data)
    with pytest.raises(ValueError, match=rf"settings\.json: .*{cause}"):
        Settings.load(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full(descriptor):
        raise OSError("no space left")

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="no space"):
        Settings().save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


@pytest.mark.skipif(os.name != "posix", reason="needs modes and links")
def test_saving_keeps_a_link_and_the_mode(path):
    path.touch(mode=0o600)
    link = path.with_name("link.json")
    link.symlink_to(path)
    Settings(enabled=False).save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777, Settings.load(path).enabled) == (True, 0o600, False)


@pytest.mark.parametrize(
    ("kind", "fields", "error"),
    [
        (Policy, {"steers": -1}, ValueError),
        (Policy, {"steers": True}, TypeError),
        (Policy, {"cooldown": float("nan")}, ValueError),
        (Policy, {"compact_chars": 1.5}, TypeError),
        (Policy, {"sampling": {"temperature": float("inf")}}, ValueError),
        (Policy, {"sampling": {"temperature": object()}}, TypeError),
        (Policy, {"wording": {"exact": "Stop."}}, ValueError),
        (Policy, {"wording": {"firm": "Pay $5 for $unit"}}, ValueError),
        (Policy, {"wording": {"firm": " "}}, ValueError),
        (Policy, {"stears": 1}, TypeError),
        (ToolConfig, {"window": 3}, ValueError),
        (ToolConfig, {"allowance": 10**9}, ValueError),
        (ToolConfig, {"exempt": "poll"}, TypeError),
        (ToolConfig, {"limits": {"poll": 0}}, ValueError),
    ],
)
def test_a_bad_field_is_named(kind, fields, error):
    with pytest.raises(error, match=next(iter(fields))):
        kind(**fields)


def test_settings_do_not_follow_the_dict_that_they_were_made_from():
    limits = {"poll": 9}
    config = ToolConfig(limits=limits)
    limits["poll"] = 2
    assert config.limits == {"poll": 9}
    with pytest.raises(TypeError):
        config.limits["poll"] = 2


FLEET = {
    "version": 1,
    "config": {"sensitivity": "low", "max_unit": 900},
    "shadow": True,
    "stop_as": "error",
    "request_options": False,
    "models": {
        "qwen*": {"shadow": False, "config": {"sensitivity": "high"}},
        "*": {"config": {"preset": "pi-no-spin"}, "tools": {"exempt": ["poll"]}},
        "qwen-ocr": {"enabled": False},
    },
    "records": "loops.jsonl",
    "record_text": True,
}


def test_a_servers_settings_round_trip():
    settings = Settings.from_dict(FLEET)
    again = pickle.loads(pickle.dumps(settings))
    assert (settings.to_dict(), again, hash(again)) == (FLEET, settings, hash(settings))


def test_a_model_gets_its_changes_on_top_of_the_rest():
    qwen = Settings.from_dict(FLEET).for_model("qwen3-8b")
    assert (qwen.config, qwen.shadow, qwen.stop_as) == (Config(sensitivity="high", max_unit=900), False, "error")


def test_a_models_own_name_comes_before_any_pattern():
    assert not Settings.from_dict(FLEET).for_model("qwen-ocr").enabled


def test_a_models_preset_starts_its_section_afresh():
    assert Settings.from_dict(FLEET).for_model("llama").config == Config.preset("pi-no-spin")


@pytest.mark.parametrize("model", [None, 7, "qwen" * 1000])
def test_a_request_without_a_usable_model_gets_the_settings_themselves(model):
    settings = Settings.from_dict(FLEET)
    assert settings.for_model(model) is settings


def test_models_follow_a_change_to_the_rest():
    assert Settings.from_dict(FLEET).replace(stop_as="length").for_model("qwen3").stop_as == "length"


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"stop_as": "stop"}, "unknown stop_as 'stop'; choose from length, repetition, error"),
        ({"shadow": "yes"}, "shadow must be bool"),
        ({"records": 1}, "records must be str"),
        ({"models": ["qwen"]}, "models must be Mapping"),
        ({"models": {"qwen": "off"}}, r"models\['qwen'\] must be Mapping"),
        ({"models": {"qwen": {"models": {}}}}, r"models\['qwen'\]: unknown section 'models'"),
        ({"models": {"qwen": {"config": {"max_unit": 0}}}}, r"models\['qwen'\]: config: max_unit"),
    ],
)
def test_a_bad_server_setting_says_where_it_is(values, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        Settings.from_dict({"version": 1, **values})
