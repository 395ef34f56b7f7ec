import json

import pytest

from spinguard.prompts import prompt_of

ROWS = {"type": "array", "minItems": 60, "maxItems": 80, "items": {"type": "object"}}


def bounds(constraint):
    return set(prompt_of([], [constraint]).split("\n\n")) - {""}


def test_texts_are_joined_as_paragraphs_and_bounds_follow():
    assert prompt_of(iter(["Be brief.", "Hi"]), [{"minLength": 9}] * 2) == 'Be brief.\n\nHi\n\n"minLength": 9'


def test_one_text_or_one_constraint_needs_no_list():
    assert prompt_of("Hi", ROWS) == prompt_of(["Hi"], [ROWS])


@pytest.mark.parametrize(
    "constraint",
    [
        ROWS,
        json.dumps(ROWS),
        {"type": "json_schema", "json_schema": {"name": "form", "schema": {"properties": {"rows": ROWS}}}},
        [{"type": "function", "function": {"parameters": {"anyOf": [{"type": "null"}, ROWS]}}}],
        {"$defs": {"Rows": ROWS}, "$ref": "#/$defs/Rows"},
    ],
)
def test_a_schemas_bounds_are_found_wherever_it_stands(constraint):
    assert bounds(constraint) == {'"minItems": 60', '"maxItems": 80'}


@pytest.mark.parametrize(
    ("constraint", "bound"),
    [
        (r"(ab){500}", "(...){500}"),
        (r"(ab){500,}", "(...){500}"),
        (r"(ab){,500}", "(...){500}"),
        (r"(ab){500,999999}", "(...){500}"),
        ('root ::= row{20, 300} "."', "(...){300}"),
        ("start: row ~ 20..300", "(...){300}"),
        ("root ::= [a-z]{1,255}", '"minLength": 255'),
        ({"type": "string", "pattern": "^0{4000}$"}, '"minLength": 4000'),
    ],
)
def test_counted_repeats_of_regexes_and_grammars_are_found(constraint, bound):
    assert bounds(constraint) == {bound}


def test_nested_arrays_multiply():
    assert "array 70 x 50" in bounds({"minItems": 70, "items": {"minItems": 50, "items": {"type": "integer"}}})
    tables = {"minItems": 5, "items": {"$ref": "#/$defs/Rows"}, "$defs": {"Rows": ROWS}}
    assert '"maxItems": 400' in bounds(tables)


@pytest.mark.parametrize(
    "constraint", [None, 7, "", "{", r"\{500\}", "[" * 100_000, {"minItems": "many"}, {"maxItems": True}, {1: 2}]
)
def test_what_names_no_bound_adds_nothing(constraint):
    assert prompt_of(["Hi"], [constraint]) == "Hi"


def test_a_schema_that_holds_itself_ends():
    tree = {"minItems": 2, "items": {"$ref": "#/$defs/Tree"}}
    assert '"minItems": 2' in bounds({"$defs": {"Tree": tree}, **tree})
    tree["items"] = tree
    assert '"minItems": 2' in bounds(tree)
