import dataclasses
import itertools
import random
import re
from html.parser import HTMLParser

import pytest
from report_samples import CODES, MARKUP, full_result, region, result

from onnxproof.report.groups import group_regions
from onnxproof.report.html import to_html
from onnxproof.report.layout import lay_out
from onnxproof.report.model_map import map_models
from onnxproof.result import Written


class Page(HTMLParser):
    def __init__(self, built):
        super().__init__()
        self.elements, self.text = [], ""
        self.source = to_html(built.to_dict(), built, Written(), built.certificate.files() if built.certificate else {})
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def outline(self):
        """Without what a longer text adds to a picture: a tooltip."""
        return [(tag, sorted(attributes)) for tag, attributes in self.elements if tag != "title"]


@pytest.mark.parametrize("code", CODES)
def test_markup_in_names_adds_no_element(code):
    marked = Page(full_result(code, MARKUP))
    assert marked.outline() == Page(full_result(code, "x" * len(MARKUP))).outline()
    assert "<img src=x.png>" in marked.text
    assert marked.source.replace("\n", "").isprintable()


def test_every_part_of_a_region_is_shown():
    text = Page(full_result("proven")).text
    parts = ["3 × MatMul, Add → Gemm", "Σ[k<4] x[i, k]·w[k, j] + b[j]", "batch ≥ 1", "stands for 1/3, off by 2.5"]
    parts += ["both accept it", "confidence 1.00", "(assert (< x x))", "congruent", "stray", "The explanation"]
    parts += ["150 tokens", "batch <= 8", "a warning"]
    assert [part for part in parts if part not in text] == []


@pytest.mark.parametrize("code", CODES)
def test_every_link_within_the_page_has_a_target(code):
    page = Page(full_result(code))
    ids = [attributes["id"] for _, attributes in page.elements if "id" in attributes]
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'href="#([^"]*)"', page.source)) <= set(ids)


def test_groups_put_problems_first_and_keep_different_faults_apart():
    statuses = ["proven", "structural", "proven", "rejected", "rejected", "structural"]
    regions = result(regions=tuple(region(*entry) for entry in enumerate(statuses))).to_dict()["regions"]
    assert [[member["index"] for member in group.regions] for group in group_regions(regions)] == [
        [3],
        [4],
        [1, 5],
        [0, 2],
    ]


def test_a_huge_model_gives_a_small_page_that_still_shows_its_fault():
    built = result("rejected", layers=2500, tag="/a/long/path" * 5)
    page = Page(built)
    assert len(page.source.encode()) < 3_000_000
    assert "The reason in layer 2499" in page.text
    assert 'href="#region-2499"><title>Region 2499, rejected' in page.source
    assert "more in the JSON report" in page.text
    assert page.source.count('<g id="picture-') < 8


def test_map_counts_each_node_once_for_its_worst_region():
    built = result("rejected")
    overlapping = dataclasses.replace(built.regions[0], left_node_ids=("matmul0", "add0", "add2"))
    built = dataclasses.replace(built, regions=(overlapping, *built.regions[1:]), exact_pairs=built.exact_pairs[1:])
    legend = map_models(built.to_dict(), built.left.graph, built.right.graph).legend
    assert legend == [("rejected", 2, 1), ("unmatched", 1, 1), ("proven", 4, 2), ("exact", 2, 2)]


@pytest.mark.parametrize("seed", range(20))
def test_layout_keeps_boxes_apart_and_edges_downward(seed):
    draw = random.Random(seed)
    sizes = [(draw.randint(30, 200), draw.randint(20, 60)) for _ in range(draw.randint(1, 25))]
    edges = [pair for pair in itertools.combinations(range(len(sizes)), 2) if draw.random() < 0.15]
    layout = lay_out(tuple(sizes), tuple(edges))
    for a, b in itertools.combinations(layout.boxes, 2):
        assert abs(a.x - b.x) > (a.width + b.width) / 2 or abs(a.y - b.y) > (a.height + b.height) / 2
    assert all(box.width / 2 < box.x < layout.width - box.width / 2 for box in layout.boxes)
    assert all([y for _, y in route] == sorted(y for _, y in route) for route in layout.routes)
