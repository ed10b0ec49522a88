import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from loopbreak.installers.json_text import edited, loads

texts = st.text('ab/*"\\{],é \n', max_size=5)
values = st.recursive(
    st.none() | st.integers(2, 9) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)
tables = st.dictionaries(texts, values, max_size=4)
COMMENTS = ('// a "note", [', "/* } // x */", "/*\nx*/")
COMMENT_GAPS = (f" {COMMENTS[0]}\n", COMMENTS[1], f" {COMMENTS[2]} ")
unhurried = settings(deadline=None, suppress_health_check=list(HealthCheck), max_examples=200)


@st.composite
def spelled(draw, value):
    """The value as a person might have typed it, with blanks and comments anywhere."""
    gaps = st.sampled_from(["", "", " ", "\n", "\n\t", "\r\n  ", *COMMENT_GAPS])

    def spell(item):
        if isinstance(item, dict):
            inside = ",".join(f"{spell(key)}:{spell(member)}" for key, member in item.items())
            text = f"{{{inside or draw(gaps)}}}"
        elif isinstance(item, list):
            text = f"[{','.join(map(spell, item)) or draw(gaps)}]"
        else:
            text = json.dumps(item, ensure_ascii=False)
        return draw(gaps) + text + draw(gaps)

    return spell(value)


@unhurried
@given(st.data(), tables, tables)
def test_any_text_can_be_made_to_hold_any_value_and_keeps_its_comments(data, before, after):
    text = data.draw(spelled(before))
    assert loads(text, comments=True) == before
    changed = edited(text, after)
    assert loads(changed, comments=True) == after
    assert [changed.count(comment) for comment in COMMENTS] == [text.count(comment) for comment in COMMENTS]


@unhurried
@given(st.data(), tables, st.lists(values, max_size=2), values)
def test_removing_what_was_added_gives_back_the_same_characters(data, others, groups, value):
    before = {**others, "hooks": {"Event": groups}}
    after = {**others, "hooks": {"Event": [*groups, {"ours": value}], "New": [value]}, "more": value}
    text = data.draw(spelled(before))
    assert edited(edited(text, after), before) == text


def test_an_addition_follows_the_layout_and_leaves_a_comment_on_its_line():
    text = '{\r\n\t"a": 1 // one\r\n}\r\n'
    assert edited(text, {"a": 1, "b": [2]}) == '{\r\n\t"a": 1, // one\r\n\t"b": [\r\n\t\t2\r\n\t]\r\n}\r\n'
    assert edited('{"a": 1}', {"a": 1, "b": [2]}) == '{"a": 1, "b": [2]}'


def test_a_removal_in_the_middle_leaves_its_neighbours_as_they_were():
    assert edited('[ 1.50, /* keep */ "ours", {"x":  2} ]', [1.5, {"x": 2}]) == '[ 1.50, /* keep */ {"x":  2} ]'


@pytest.mark.parametrize("text", ['{"a": 1,}', '{"a": NaN}', '{"a": 1} /* open', '{"a": "open // }', "{'a': 1}"])
def test_what_no_host_would_read_is_rejected(text):
    with pytest.raises(ValueError, match=r"line 1|NaN"):
        loads(text, comments=True)
