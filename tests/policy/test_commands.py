import pytest

from spinguard import Config, Settings, StreamGuard, Supervisor
from support.shapes import Writer

UNITS = [
    "again ",
    "I will check the file again. ",
    '{"id": 7, "ok": true}\n',
    "北京是首都。",
    Writer().prose(400)[:299] + "|",
]


@pytest.mark.parametrize("base", [Settings(), Settings(Config(sensitivity="high")), Settings.preset("pi-no-spin")])
@pytest.mark.parametrize("threshold", [2, 7, 100, 1000])
def test_a_threshold_fires_at_that_many_copies_and_no_sooner(base, threshold):
    supervisor = Supervisor(base)
    assert f" threshold={threshold} " in supervisor.command(f"/nospin threshold {threshold}")
    for unit in UNITS:
        guard = StreamGuard(supervisor.settings.config)
        assert guard.feed((unit * threshold)[:-1]) is None
        hit = guard.feed(unit[-1])
        assert (hit.kind, hit.period, hit.repeats) == ("periodic", len(unit), threshold)


def test_a_threshold_leaves_indentation_and_dotted_lines_alone():
    supervisor = Supervisor()
    supervisor.command("/nospin threshold 7")
    assert StreamGuard(supervisor.settings.config).feed(f"{' ' * 48}x = 10000000\nIndex{'.' * 60}3") is None


def test_a_threshold_leaves_the_other_signals_on():
    supervisor = Supervisor()
    supervisor.command("/nospin threshold 100")
    text = "".join(f"Let me check the file again, take {number}.\n" for number in range(900))
    assert StreamGuard(supervisor.settings.config).feed(text).kind != "periodic"


def test_the_default_reports_no_number_and_auto_returns_to_it():
    supervisor = Supervisor(Settings(Config(sensitivity="low")))
    assert supervisor.command("/nospin") == "guard:on threshold=auto min=1 max=4096"
    assert supervisor.command("/nospin threshold 9") == "guard:on threshold=9 min=4 max=300"
    assert supervisor.command("/nospin threshold auto") == "guard:on threshold=auto min=1 max=4096"
    assert supervisor.settings.config.to_dict() == {"sensitivity": "low"}


def test_a_threshold_keeps_the_bounds_that_the_user_set():
    supervisor = Supervisor()
    supervisor.command("/nospin max 3")
    assert supervisor.command("/nospin threshold 9") == "guard:on threshold=9 min=1 max=3"
    supervisor = Supervisor()
    supervisor.command("/nospin min 20")
    supervisor.command("/nospin threshold 9")
    assert supervisor.command("/nospin threshold auto") == "guard:on threshold=auto min=20 max=4096"
