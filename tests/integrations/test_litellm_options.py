"""The options in LiteLLM's config file. tests/hosts has the real gateway."""

import pytest

from spinguard import Settings
from spinguard.integrations import litellm


def test_settings_are_a_file_or_its_content(tmp_path):
    Settings(stop_as="error").save(tmp_path / "settings.json")
    for settings in str(tmp_path / "settings.json"), {"stop_as": "error"}:
        assert litellm.middleware(None, {"settings": settings, "recover": None}).settings == Settings(stop_as="error")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"recovery": True}, "recovery"),
        ({"shadow": "false"}, "shadow"),
        ({"shadow": True, "recover": True}, "cannot be combined"),
        ({"settings": "missing.json"}, "missing.json"),
        ({"settings": {"stop_as": "never"}}, "never"),
        (["shadow"], "callback_settings"),
    ],
)
def test_a_bad_option_is_named(options, cause):
    with pytest.raises((TypeError, ValueError, OSError), match=cause):
        litellm.middleware(None, options)
