import re

import numpy as np
import pandas as pd
import pytest
from calibrated_runs import write_calibrated_run
from sweeping import MARKUP

from earmarkbench.audio import Audio
from earmarkbench.reporting.build import build_report
from earmarkbench.reporting.glossary import find_terms
from earmarkbench.reporting.labels import ESTIMATE_TITLES
from earmarkbench.store.run import Example, Run

PHONE_WIDTH, DESKTOP_WIDTH = 390, 1280


@pytest.fixture(scope="module")
def context(browser):
    with browser.new_context(offline=True) as context:
        yield context


@pytest.fixture(scope="module")
def open_page(context):
    """Return a function that opens a report, and fail on any script error or network request."""
    errors = []
    context.on("weberror", errors.append)
    context.on("console", lambda message: message.type == "error" and errors.append(message.text))
    context.on("request", lambda r: r.url.startswith(("file:", "data:")) or errors.append(r.url))

    def open_report(directory):
        page = context.new_page()
        page.goto((directory / "report.html").as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        return page

    yield open_report
    assert not errors


@pytest.fixture(scope="module")
def page(open_page, report_directory):
    return open_page(report_directory)


@pytest.fixture(params=[PHONE_WIDTH, DESKTOP_WIDTH])
def width(request, page):
    page.set_viewport_size({"width": request.param, "height": 800})
    return request.param


@pytest.fixture(scope="module")
def calibrated_page(open_page, tmp_path_factory):
    run = write_calibrated_run(tmp_path_factory.mktemp("calibrated"))
    build_report(run, all_figures=False)
    return open_page(run.directory)


def read_table(page, name):
    """Return the rows of the table `name`, as mappings from headings to visible text."""
    headings, *rows = page.locator(f"#{name} tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.replace(/\\s+/g, ' ')))"
    )
    return [dict(zip(headings, row, strict=True)) for row in rows]


def test_summary_comes_first_and_lists_failures(page):
    headings = page.locator("h2").all_inner_texts()
    assert headings[:6] == [
        "Summary",
        "Leaderboard",
        "Heatmap",
        "Figures",
        "Examples",
        "All tables",
    ]
    assert "mean of 5 scenarios" in page.locator(".headline").first.inner_text()
    assert "gaussian_noise:snr=-10" in page.locator("#weakest_results").inner_text()
    assert "1 unreadable file" in page.locator(".failure").first.inner_text()


def test_markup_in_names_is_escaped(page):
    text = page.locator("body").inner_text()
    assert MARKUP in text
    assert "<img src=x onerror=window.injected=1>.wav" in text
    assert "<script>window.injected = 1</script>" in text
    assert page.evaluate("window.injected") is None
    assert page.locator("[onclick], [onerror], script").count() == 1


def test_leaderboard_sorts_in_both_directions_by_keyboard(page):
    column = page.locator("#leaderboard thead th").all_inner_texts().index("CAD")
    page.locator("[role=region]:has(#leaderboard)").focus()
    for _ in range(column + 1):
        page.keyboard.press("Tab")

    def sort_and_read_values():
        page.keyboard.press("Enter")
        cells = page.locator(f"#leaderboard td:nth-child({column + 1})").all()
        return [float(cell.get_attribute("data-value")) for cell in cells]

    descending = sort_and_read_values()
    assert descending == sorted(set(descending), reverse=True)
    assert sort_and_read_values() == descending[::-1]


def test_images_load_and_audio_plays(page):
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 100)")
    page.locator("h1").click()
    seconds = page.locator("audio").last.evaluate("a => a.play().then(() => a.duration)")
    assert 1 < seconds <= 1.5


def test_page_has_no_horizontal_overflow_or_broken_link(page, width):
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")


def test_row_names_stay_visible_when_tables_scroll(page, width):
    tables = page.locator("table").evaluate_all("""tables => tables.map(table => {
        table.parentNode.scrollLeft = table.scrollWidth;
        const name = table.querySelector("tbody th"), box = name.getBoundingClientRect();
        return {text: name.innerText, left: box.left, right: box.right,
                scroll: table.parentNode.scrollLeft};
    })""")
    assert any(table["scroll"] > 100 for table in tables) or width == DESKTOP_WIDTH
    for table in tables:
        assert not table["text"].isdigit()
        assert 0 <= table["left"] < table["right"] < 0.6 * width


def test_original_is_beside_each_watermarked_example(page, width):
    groups = page.locator(".examples").all()
    assert len(groups) == 3
    for group in groups:
        assert group.locator("figcaption").all_inner_texts()[:2] == ["Original", "Watermarked"]
        original, watermarked = (group.locator("audio").nth(i).bounding_box() for i in (0, 1))
        assert original["y"] == watermarked["y"]
        assert 0 <= watermarked["x"] - original["x"] - original["width"] < 20


def test_intervals_are_visible_without_hover(page, report_directory, width):
    summary = pd.read_csv(report_directory / "summary.csv").set_index(
        ["method", "attack", "metric"]
    )
    low, high = summary.loc[("qim:key=1", "gaussian_noise:snr=10", "acc"), ["ci_low", "ci_high"]]
    row = page.locator("#overview tr", has_text="gaussian_noise:snr=10")
    assert f"[{low:.2f}, {high:.2f}]" in row.inner_text()
    assert page.locator("td[title]").count() == 0


def test_metric_names_are_spelled_out_below_each_table(page):
    note = page.locator("[role=region]:has(#leaderboard) + .note").inner_text()
    assert "ACC: bit accuracy" in note
    assert "STOI: short-time objective intelligibility" in note
    glossary = page.inner_text("#glossary")
    assert "FPR: false positive rate" in glossary
    assert "PESQ" not in glossary


def test_every_built_in_abbreviation_is_in_the_glossary():
    titles = [*ESTIMATE_TITLES.values(), "SI-SNR (dB)", "PESQ (nb)", "Added WER (tiny)"]
    for title in titles:
        expected = set(re.findall(r"[A-Z][A-Z-]+", title))
        assert {term.abbreviation for term in find_terms([title])} == expected


def test_unranked_methods_keep_their_row_with_the_reason(calibrated_page):
    rows = {row["Method"]: row for row in read_table(calibrated_page, "ranking")}
    assert rows["tones"]["Rank"] == "unranked: SNR below 0"
    assert rows["tones"]["ACC"].startswith("1.000")
    assert rows["second@snr=30"]["Rank"] == "unranked: target unreachable"
    assert "skipped" in rows["skipper"]["Rank"]
    assert "tones" not in " ".join(calibrated_page.locator(".headline").all_inner_texts())
    heatmap_note = calibrated_page.inner_text("[role=region]:has(#overview) + .note")
    assert "tones is unranked" in heatmap_note


def test_headline_of_each_target_gives_quality_and_fpr(calibrated_page):
    first, second = calibrated_page.locator(".headline").first.locator("p").all_inner_texts()
    assert "at SNR 10 (mean of 2 scenarios): first@snr=10 ranks first" in first
    assert re.search(r"first@snr=20: ACC 0\.\d+, SNR [\d.]+, FPR 0\.\d+", second)


def test_presence_failures_are_shown_despite_a_perfect_auc(calibrated_page):
    (ranking,) = read_table(calibrated_page, "ranking_presence")
    assert ranking["AUC (score)"].startswith("1.000")
    assert ranking["FPR (score)"].startswith("0.500")
    weakest = {
        (row["Method"], row["Metric"]): row["Worst scenarios"]
        for row in read_table(calibrated_page, "weakest_results")
    }
    assert weakest["presence", "TPR (score)"] == "duck 0.30"
    assert weakest["presence", "FPR (score)"] == "overwrite 1.00"
    assert weakest["skipper (unranked)", "ACC"] == "no scenario was scored"
    heatmap = read_table(calibrated_page, "overview")
    (column,) = (heading for heading in heatmap[0] if heading.startswith("presence"))
    assert [row[column][:4] for row in heatmap[:3]] == ["1.00", "0.65", "0.50"]


def test_titles_name_only_metrics_that_their_table_has(calibrated_page):
    regions = calibrated_page.locator("[role=region]:has(table)").evaluate_all(
        "regions => regions.map(r => [r.ariaLabel, r.querySelector('thead').innerText])"
    )
    assert len(regions) > 5
    for title, headings in regions:
        assert set(find_terms([title])) <= set(find_terms([headings])), title
        assert ("TPR at" in title) == ("TPR at" in " ".join(headings.split())), title


def test_calibrated_run_has_the_trade_off_figure_without_all_figures(calibrated_page):
    (caption,) = calibrated_page.locator("figcaption").all_inner_texts()
    assert "figures/robustness_against_quality.png" in caption


def test_page_size_is_bounded(create_run):
    run = Run.open(create_run("qim"))
    noise = Audio(np.random.default_rng(0).uniform(-1, 1, 8 * 48000), 48000)
    run.examples = [Example("clip", f"method {n}", "none", noise) for n in range(40)]
    build_report(run, all_figures=False)
    html = (run.directory / "report.html").read_text()
    assert 5e6 < len(html) < 20e6
    assert "too large for this page" in html
