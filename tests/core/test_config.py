import copy
import json
import pickle

import numpy as np
import pytest

from spinguard import Config, Detection, GuardPool, StreamGuard


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"max_unit": 0}, ValueError, "max_unit must be from 1 to 1048576, not 0"),
        ({"max_unit": 2**80}, ValueError, "max_unit must be from 1 to 1048576"),
        ({"max_unit": 4.0}, TypeError, "max_unit must be an int from 1 to 1048576, not float"),
        ({"max_unit": True}, TypeError, "not bool"),
        ({"min_repeats": 1}, ValueError, "min_repeats must be from 2 to"),
        ({"min_unit": 9, "max_unit": 8}, ValueError, r"min_unit must be from 1 to max_unit \(8\), not 9"),
        ({"periodic": 1}, TypeError, "periodic must be True or False"),
        ({"sensitivity": "max"}, ValueError, "sensitivity must be one of 'low', 'normal', 'high', not 'max'"),
        ({"sensitivity": 1}, TypeError, "sensitivity must be one of"),
        ({"variation_share": float("nan")}, ValueError, "variation_share must be from 0 to 1, not nan"),
        ({"ignore_chars": "x" * 65}, ValueError, "ignore_chars must be from 0 to 64 characters"),
        ({"ignore_chars": b"x"}, TypeError, "ignore_chars must be a str"),
        ({"max_units": 8}, TypeError, "no field 'max_units'; its fields are sensitivity, "),
        ({"preset": "pi"}, ValueError, "preset must be one of 'pi-no-spin', 'pi-repetition-guard', not 'pi'"),
    ],
)
def test_an_error_names_the_field_and_its_range(fields, error, message):
    with pytest.raises(error, match=message):
        Config(**fields)


@pytest.mark.parametrize("name", Config.FIELDS)
@pytest.mark.parametrize("value", [-1, 10**12, "x" * 1000])
def test_every_field_has_a_range(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        Config(**{name: value})


def test_the_largest_settings_take_bounded_memory():
    guard = StreamGuard(Config(max_unit=2**20, min_repeats=2**20, min_span=2**24, variation_window=20, recycled=False))
    assert guard.feed("🙂" * 100_000) is None
    assert guard.nbytes < 5 * 2**20


@pytest.mark.parametrize("make", [StreamGuard, GuardPool])
@pytest.mark.parametrize("name", ["config", "vocabulary"])
def test_a_guard_names_a_wrong_argument(make, name):
    with pytest.raises(TypeError, match=f"{name} must be a {name.title()} or None, not dict"):
        make(**{name: {}})


def test_a_config_is_frozen():
    config = Config(max_unit=8)
    with pytest.raises(AttributeError, match="frozen"):
        config.max_unit = 9
    with pytest.raises(AttributeError, match="frozen"):
        config.__init__(max_unit=9)
    assert (config.replace(min_unit=2).to_dict(), config.to_dict()) == ({"max_unit": 8, "min_unit": 2}, {"max_unit": 8})


def test_configs_compare_by_their_values():
    assert len({Config(), Config(sensitivity="normal"), Config(sensitivity="low")}) == 2


@pytest.mark.parametrize(
    "config", [Config(), Config.preset("pi-no-spin", min_repeats=np.int64(9)), Config.vllm(8, 2, 3)]
)
def test_a_config_survives_json_pickle_and_repr(config):
    copies = [Config.from_dict(json.loads(json.dumps(config.to_dict()))), pickle.loads(pickle.dumps(config))]
    for other in [*copies, copy.deepcopy(config), eval(repr(config))]:
        assert (other, other.to_dict()) == (config, config.to_dict())


def test_a_saved_preset_is_its_name():
    assert Config.preset("pi-no-spin", max_unit=50).to_dict() == {"preset": "pi-no-spin", "max_unit": 50}


def test_a_detection_is_an_immutable_value():
    hit = Detection("periodic", 3, 9, period=2, repeats=3, unit="\ud800\0")
    assert {hit} == {pickle.loads(pickle.dumps(hit)), eval(repr(hit)), Detection(**hit.to_dict())}
    assert hit not in (None, Detection("tool", 3, 9))
    assert (hit.loop_start, Detection("recycled", 3, 9).loop_start) == (5, 3)
    with pytest.raises(AttributeError):
        hit.end = 4


@pytest.mark.parametrize(
    ("config", "switches"),
    [
        (Config(), (True, True)),
        (Config(recycled=False), (True, True)),
        (Config(counting=False), (False, True)),
        (Config.from_dict({"variation": False, "recycled": False}), (False, False)),
        (Config(variation=False, recycled=False, salad=True), (False, True)),
        (Config.preset("pi-no-spin"), (False, False)),
        (Config.preset("pi-repetition-guard"), (False, False)),
        (Config.vllm(8, 2, 3), (False, False)),
    ],
)
def test_counting_and_salad_are_on_unless_a_config_asks_for_other_rules(config, switches):
    assert (config.counting, config.salad) == switches
