import re

from prometheus_client import generate_latest

from spinguard import Detection, faults
from spinguard.integrations.metrics import Metrics
from spinguard.records import Finding, Outcome
from spinguard.wire import Channel, Loop
from support import dashboard
from support.docs import ROOT

HIT = Detection("periodic", 0, 1000)


def test_the_output_after_a_replys_first_shadowed_loop_is_counted_once():
    metrics = Metrics()
    findings = [Finding("reasoning", HIT, "shadowed", 1000), Finding("answer", HIT, "shadowed", 3000)]
    metrics.replied(Outcome(endpoint="messages", ending="length", length=9000, findings=findings))
    metrics.replied(Outcome(endpoint="messages", ending="finished", length=500, streamed=False))
    value = metrics.registry.get_sample_value
    assert value("spinguard_output_total", {"unit": "characters"}) == 9500
    assert value("spinguard_shadowed_output_total", {"unit": "characters"}) == 8000
    assert value("spinguard_shadowed_replies_total", {"ending": "length"}) == 1
    assert value("spinguard_replies_total", {"endpoint": "messages", "streamed": "false", "ending": "finished"}) == 1


def test_a_servers_own_stop_is_not_counted_as_periodic():
    metrics = Metrics()
    metrics.loop("messages", Loop(Channel("answer"), Detection("server", 0, 1000)), "stopped_by_server")
    page = generate_latest(metrics.registry).decode()
    assert ('kind="server"' in page, 'kind="periodic"' in page) == (True, False)


def test_each_fault_of_the_process_is_counted_once():
    metrics = Metrics()
    faults.report("this test has one")
    metrics.unguarded("fault")
    metrics.count_own_faults()
    assert metrics.registry.get_sample_value("spinguard_guard_faults_total") == faults.count()


def test_the_manual_and_the_dashboard_have_every_metric():
    families = Metrics().registry.collect()
    names = {family.name + "_total" * (family.type == "counter") for family in families}
    assert set(re.findall(r"^\| `(spinguard_\w+)` \|", (ROOT / "docs/rollout.md").read_text(), re.MULTILINE)) >= names
    assert {name for target in dashboard.TARGETS for name, _, _ in dashboard.needs(target)} == names
