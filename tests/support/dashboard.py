"""What the Grafana dashboard asks of Prometheus, and what a server's metrics page has."""

import json
import re
from pathlib import Path

import promql_parser
from prometheus_client.parser import text_string_to_metric_families

DASHBOARD = json.loads((Path(__file__).parents[2] / "examples" / "grafana-dashboard.json").read_text())
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel["targets"]]
ADDED_BY_PROMETHEUS = {"job", "instance"}
PROXY_ONLY = {"spinguard_streams_total", "spinguard_open_streams"}


def needs(target):
    """For each series that a query reads: its name, the labels that it uses, and the values that it asks for."""

    def walk(node, grouped):
        if isinstance(node, promql_parser.VectorSelector):
            values = {m.name: m.value for m in node.matchers.matchers if m.name not in ADDED_BY_PROMETHEUS}
            yield node.name, (grouped | values.keys()) - ADDED_BY_PROMETHEUS, values
        elif isinstance(node, promql_parser.MatrixSelector):
            yield from walk(node.vector_selector, grouped)
        elif isinstance(node, promql_parser.AggregateExpr):
            yield from walk(node.expr, grouped | set(node.modifier.labels if node.modifier else ()))
        else:
            for child in (node.lhs, node.rhs) if isinstance(node, promql_parser.BinaryExpr) else node.args:
                yield from walk(child, grouped)

    legend = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
    return list(walk(promql_parser.parse(re.sub(r"\$__\w+", "5m", target["expr"])), legend))


def unanswered(page):
    """The names of the series that the dashboard reads and that `page` lacks, with those labels and values."""
    samples = [sample for family in text_string_to_metric_families(page) for sample in family.samples]
    return {
        name
        for target in TARGETS
        for name, labels, values in needs(target)
        if not any(s.name == name and labels <= s.labels.keys() and values.items() <= s.labels.items() for s in samples)
    }
