import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spinguard import Config, Settings
from spinguard.overrides import options_of, resolve


def mode(resolved):
    return "off" if not resolved.enabled else "shadow" if resolved.shadow else "on"


@pytest.mark.parametrize("server", [Settings(), Settings(enabled=False), Settings(shadow=True)], ids=mode)
@pytest.mark.parametrize(
    ("asked", "expected"), [("on", "on"), (True, "on"), (1, "on"), ("off", "off"), (0, "off"), ("shadow", "shadow")]
)
def test_a_request_chooses_its_mode(server, asked, expected):
    assert mode(resolve(server, "m", {"spinguard": asked})) == expected


def test_a_request_without_options_of_ours_gets_the_settings_themselves():
    server = Settings()
    assert resolve(server, "m", {"other": 1}) is server


def test_a_requests_options_lie_on_top_of_its_models():
    server = Settings(Config(min_repeats=3), models={"m": {"config": {"sensitivity": "low", "max_unit": 99}}})
    options = {"spinguard_sensitivity": "high", "spinguard_recycled": 0, "spinguard_stop_as": "error"}
    resolved = resolve(server, "m", options)
    assert resolved.config == Config(min_repeats=3, max_unit=99, sensitivity="high", recycled=False)
    assert resolved.stop_as == "error"


def test_a_requests_preset_starts_afresh():
    resolved = resolve(Settings(Config(sensitivity="low")), None, {"spinguard_preset": "pi-no-spin"})
    assert resolved.config == Config.preset("pi-no-spin")


def test_the_operator_can_forbid_options_for_all_models_or_for_one():
    server = Settings(request_options=False, models={"lab": {"request_options": True}})
    assert [mode(resolve(server, model, {"spinguard": "off"})) for model in ("m", "lab")] == ["on", "off"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"spinguard": "maybe"}, "spinguard must be"),
        ({"spinguard": ["off"]}, "spinguard must be"),
        ({"spinguard_sensitivity": "max"}, "sensitivity must be"),
        ({"spinguard_max_unit": 16_385}, "at most 16384"),
        ({"spinguard_stop_as": "stop"}, "unknown stop_as"),
        ({"spinguard_\n<b>": 1}, "no field"),
    ],
)
def test_a_bad_option_is_logged_on_one_line_and_changes_nothing(options, cause, caplog):
    server = Settings()
    assert resolve(server, None, options, request_id="r-1") is server
    (line,) = caplog.messages
    assert cause in line
    assert "'r-1'" in line
    assert not {"\n", "<"} & set(line)


@pytest.mark.parametrize("asked", ["off", "shadow"])
def test_a_wish_to_be_left_alone_outlives_a_bad_option(asked):
    assert mode(resolve(Settings(), None, {"spinguard": asked, "spinguard_max_unit": -1})) == asked


def test_headers_give_the_same_options_as_the_body_which_wins():
    headers = [
        (b"X-Spinguard", b"shadow"),
        (b"x-spinguard-max-unit", b"500"),
        (b"x-spinguard-recycled", b"false"),
        (b"x-spinguard-sensitivity", b"low"),
        (b"authorization", b"secret"),
    ]
    assert options_of({"vllm_xargs": {"spinguard_sensitivity": "high", "other": 1}}, headers) == {
        "spinguard": "shadow",
        "spinguard_max_unit": 500,
        "spinguard_recycled": False,
        "spinguard_sensitivity": "high",
    }


NAMES = st.sampled_from([*Config.FIELDS, "preset", "stop_as", "self", "cls", "name", "FIELDS", "\ud800", ""])
VALUES = st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=3)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.dictionaries(NAMES.map("spinguard_{}".format) | st.just("spinguard"), VALUES, max_size=3), VALUES)
def test_no_request_can_raise_or_pass_the_bound(options, model):
    server = Settings(models={"*": {"shadow": True}})
    assert resolve(server, model, options_of({"vllm_xargs": options})).config.max_unit <= 16_384


def test_a_request_can_ask_for_a_stop_in_place_of_an_ended_thought():
    assert [resolve(Settings(), None, {"spinguard_end_thought": on}).end_thought for on in (0, 1)] == [False, True]
