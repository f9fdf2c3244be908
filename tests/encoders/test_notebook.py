from xml.etree import ElementTree

import levelwise as lw


def shown(encoder):
    return ElementTree.fromstring(f"<div>{encoder._repr_html_()}</div>")


def test_before_a_fit_it_shows_the_parameters():
    page = shown(lw.TargetEncoder(smoothing=5))
    assert list(page.itertext()) == ["TargetEncoder(smoothing=5)", "Not fitted yet."]


def test_the_users_text_stays_text():
    column, level = "<b>R&amp;D</b>", "</td><i>x</i>"
    encoder = lw.DummyEncoder([column], reference={column: level}).fit({column: [level, "b"]})
    page = shown(encoder)
    assert {own.tag for own in page.iter()} == {"div", "p", "code", "table", "tr", "th", "td"}
    assert page.find("p/code").text == repr(encoder)
    cells = [cell.text for cell in page.iter("td")]
    assert cells == [column, "2", "dummy", "1", f'asked for; the reference is "{level}"']


def test_a_wide_table_is_cut_short():
    page = shown(lw.LabelEncoder().fit({f"c{i}": ["a", "b"] for i in range(60)}))
    assert len(page.findall("table/tr")) == 1 + 50
    assert "60 columns give 60 features" in "".join(page.itertext())
