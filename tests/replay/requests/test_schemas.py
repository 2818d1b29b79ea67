"""Any tool schema reaches the server whole, from any API to any other."""

import json

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from whatifd.replay.schemas import PlainSchema

NAMES = st.sampled_from(["a", "b", "type", "$ref", "properties", "title", "0", "é.x"])
SCALARS = st.none() | st.booleans() | st.integers(-3, 3) | st.sampled_from(["", "x", "{}"])
LEAVES = st.one_of(
    st.fixed_dictionaries(
        {"type": st.sampled_from(["string", "integer", ["string", "null"]])},
        optional={"description": st.text(max_size=5), "default": SCALARS, "minimum": st.integers(-2, 2)},
    ),
    st.fixed_dictionaries({"const": SCALARS}),
    st.just({"$ref": "#/$defs/Leaf"}),
    st.just({}),
)


def schemas(leaves, *joints):
    def branches(inner):
        return st.one_of(
            st.dictionaries(
                st.sampled_from(joints), st.lists(inner, min_size=1, max_size=2), min_size=1, max_size=1
            ),
            st.fixed_dictionaries({"type": st.just("array"), "items": inner}),
            st.fixed_dictionaries({"properties": st.dictionaries(NAMES, inner, max_size=2)}),
        )

    return st.fixed_dictionaries(
        {
            "type": st.just("object"),
            "properties": st.dictionaries(NAMES, st.recursive(leaves, branches, max_leaves=4), max_size=3),
            "$defs": st.just({"Leaf": {"type": "integer", "maximum": 1}}),
        },
        optional={"additionalProperties": st.booleans(), "required": st.lists(NAMES, max_size=1)},
    )


ANY_SCHEMA = schemas(
    LEAVES | st.just({"$ref": "#"}) | st.booleans(), "anyOf", "oneOf", "allOf", "prefixItems"
)
ASKED = [{"role": "user", "content": "Hi"}]


def logs(schema):
    function = {"name": "f", "parameters": schema}
    bodies = [
        {"model": "gpt-4o", "messages": ASKED, "tools": [{"type": "function", "function": function}]},
        {"model": "gpt-4o", "input": "Hello", "tools": [{"type": "function", **function}]},
        {
            "model": "claude-haiku-4-5",
            "messages": [{"role": "user", "content": "Hey"}],
            "tools": [{"name": "f", "input_schema": schema}],
        },
    ]
    return [{"request": body} for body in bodies]


@settings(
    max_examples=25,
    phases=[Phase.generate],
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(schema=ANY_SCHEMA, model=st.sampled_from([None, "gpt-4.1", "claude-sonnet-4-6"]))
def test_a_schema_arrives_whole_and_in_order(bench, schema, model):
    tools = [body["tools"][0] for body in bench.bodies(bench.cases(*logs(schema)), model=model)]
    got = [tool.get("function", tool).get("parameters") or tool["input_schema"] for tool in tools]
    assert list(map(json.dumps, got)) == [json.dumps(schema)] * 3


@settings(max_examples=60, deadline=None)
@given(schema=schemas(LEAVES, "anyOf"), value=st.dictionaries(NAMES, SCALARS | st.lists(SCALARS, max_size=2)))
def test_a_schema_written_out_for_inspect_accepts_the_same_values(schema, value):
    plain = PlainSchema(schema, is_tools=True)
    assert plain.is_exact
    assert "#/$defs" not in json.dumps(plain.schema)
    assert Draft202012Validator(plain.schema).is_valid(value) == Draft202012Validator(schema).is_valid(value)


def test_what_inspect_would_strip_is_told_in_words():
    node = {"properties": {"next": {"$ref": "#/$defs/Node"}, "n": {"type": "integer", "multipleOf": 5}}}
    plain = PlainSchema(
        {"properties": {"a": {"$ref": "#/$defs/Node"}}, "$defs": {"Node": node}}, is_tools=True
    )
    assert not plain.is_exact
    assert '"multipleOf": 5' in plain.schema["properties"]["a"]["properties"]["n"]["description"]
    assert json.dumps(node) in plain.note
