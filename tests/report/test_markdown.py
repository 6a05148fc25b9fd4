import re
from html import unescape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from report_samples import CODES, MARKUP, full_result, region, result

from onnxproof.report.markdown import to_markdown
from onnxproof.report.text import code, markdown
from onnxproof.result import Written

render = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render
signs = st.text("ab1 \\`*_[]()<>|~&;$!#+-=.:/@", min_size=1, max_size=12).filter(str.strip)


def tags(text):
    return [tag for tag in re.findall(r"<(\w+)", render(text)) if tag != "code"]


@pytest.mark.parametrize("code", CODES)
def test_markup_in_names_adds_no_element(code):
    plain, marked = (to_markdown(full_result(code, tag).to_dict(), Written()) for tag in ("x", MARKUP))
    assert tags(marked) == tags(plain)
    assert "**bold** [link](x.html)" in render(marked)
    assert marked.replace("\n", "").isprintable()
    assert "@name" not in re.sub(r"<code>.*?</code>", "", render(marked))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(signs)
def test_any_text_renders_as_itself(text):
    for source in markdown(text), code(text):
        assert tags(f"- {source}") == ["ul", "li"]
        shown = unescape(re.sub(r"<[^>]*>", "", render(f"- {source}")))
        assert shown.replace("¦", "|").split() == text.split()


def test_problems_are_in_view_and_proven_regions_are_grouped():
    text = to_markdown(result("rejected", layers=13).to_dict(), Written())
    in_view = text.split("<details>")[0]
    assert "the reason in layer 12" in in_view
    assert "is 1.5 on the left and nan on the right" in in_view
    assert "| 12 | MatMul, Add | Gemm |" in text


def test_fits_a_comment_however_much_is_wrong():
    many = tuple(f"text {number} " * 40 for number in range(500))
    regions = tuple(region(layer, status, str(layer)) for layer in range(900) for status in ("rejected", "proven"))
    text = to_markdown(result("rejected", regions=regions, warnings=many, assumptions=many).to_dict(), Written())
    assert len(text) < 65_536
    assert "more in the JSON report" in text
