from onnxproof.report.legend import Legend, reads_alike, two_lines

LONG = "/encoder/layer.0/attention/output/dense/Add_output_0"


def entry(name):
    return {"role": "entry", "left": name, "right": f"{name}'", "layout": ""}


def test_long_names_get_the_label_that_the_pictures_use():
    legend = Legend([entry("mask"), entry(LONG)], ["layer.0.dense.bias", "never.mentioned.anywhere"])
    assert legend.shorten(f"mask[i]·{LONG[-40:]}[i] + layer.0.dense.bias[i]") == "mask[i]·x₁[i] + c₁[i]"
    assert legend.labels("right", "entry") == {"mask'": "mask", f"{LONG}'": "x₁"}
    assert legend.constants == {"layer.0.dense.bias": "c₁"}


def test_a_part_of_a_name_or_an_ending_that_two_share_is_left_alone():
    legend = Legend([entry(f"a{LONG}"), entry(f"b{LONG}")], ["layer.0.dense.bias"])
    formula = f"{LONG[-40:]}[i] + layer.0.dense.bias_2[i] + other.layer.0.dense.bias[i]"
    assert legend.shorten(formula) == formula


def test_an_equation_breaks_at_its_own_sign():
    side = f"if(a[i] = 0, {'b + ' * 20}1, 0)"
    assert two_lines(f"{side} = {side}") == f"  {side}\n= {side}"
    assert two_lines("a = b") == "a = b"


def test_sides_that_read_alike_are_noticed():
    assert reads_alike("if(a = b, x, 0) = if(a = b, x, 0)")
    assert not reads_alike("x + a = x + b")
