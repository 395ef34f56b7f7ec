"""Small files for `spinguard scan`, and what it printed about them."""

import csv
import io
import json

from spinguard import analyze, detect

HEALTHY = "Le café est prêt.\nIt took two minutes."
UNIT = "I will check the café again, to be sure.\n"
LOOP = "Très bien.\n\n" + UNIT * 600
HIT = detect(LOOP)
CLEANED = analyze(LOOP).cleaned
ROWS = [{"id": "a", "text": HEALTHY}, {"id": "b", "text": LOOP}]
ONE_OF_TWO = (1, 2, [(HIT.start, HIT.end)])
"""The verdict on ROWS."""


def lines(values, end="\n"):
    return "".join(json.dumps(value, ensure_ascii=False) + end for value in values)


def table(rows, **dialect):
    file = io.StringIO()
    writer = csv.DictWriter(file, list(rows[0]), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return file.getvalue()


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


def completion(content, **more):
    choice = {"index": 0, "message": assistant(content, **more), "finish_reason": "length"}
    return {"id": "c1", "object": "chat.completion", "choices": [choice]}


def anthropic_message(*blocks):
    usage = {"input_tokens": 1, "output_tokens": 1}
    return assistant(list(blocks), id="m1", type="message", model="m", stop_reason="max_tokens", usage=usage)


def response(*items):
    return {"id": "r1", "object": "response", "status": "completed", "output": list(items), "text": {"format": {}}}


class Result:
    def __init__(self, status, output):
        *records, self.summary = map(json.loads, output.splitlines())
        self.status = status
        self.loops = [record for record in records if record["type"] == "loop"]
        self.errors = [(record["line"], record["message"]) for record in records if record["type"] == "error"]
        self.verdict = (status, self.summary["messages"], [(loop["start"], loop["end"]) for loop in self.loops])
