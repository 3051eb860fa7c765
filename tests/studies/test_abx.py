import json

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect
from sweeping import MARKUP, run_sweep, write_clips

import earmarkbench

TRIAL_COUNT = 4
STORAGE_FAULTS = {
    "denied": "Object.defineProperty(window, 'localStorage', {get() { throw new Error(); }})",
    "full": "Storage.prototype.setItem = () => { throw new Error(); }",
}


@pytest.fixture(scope="module")
def test_directory(tmp_path_factory, shipped_clips):
    root = tmp_path_factory.mktemp("abx")
    clips = write_clips(root / "clips", shipped_clips, [1.2] * 2)
    run_sweep(root / "run", clips, "qim,echo_hiding", include_audio=True)
    earmarkbench.abx_make(root / "run", root / "test", trials=TRIAL_COUNT // 2, seed=0)
    return root / "test"


@pytest.fixture
def key(test_directory):
    return json.loads((test_directory / "key.json").read_text())


@pytest.fixture
def context(browser):
    errors = []
    with browser.new_context(offline=True, viewport={"width": 390, "height": 800}) as context:
        context.on("weberror", errors.append)
        yield context
    assert not errors


@pytest.fixture
def open_tab(context, test_directory):
    def open_page(listener=None):
        page = context.new_page()
        page.goto((test_directory / "page/index.html").as_uri())
        if listener:
            page.fill("#listener", listener)
            page.keyboard.press("Enter")
        return page

    return open_page


def answer_trial(page, choice="A"):
    """Answer the current trial with the keyboard alone."""
    for role in "ABX":
        assert page.is_disabled("[data-answer=A]")
        page.keyboard.press("Enter")
        page.wait_for_function(f"playedRoles.has('{role}')")
        page.keyboard.press("Tab")
    if choice == "B":
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")


def download_sheet(page, path):
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    download.value.save_as(path)
    return json.loads(path.read_text())


def write_sheet(path, key, listener, is_correct=bool, methods=("qim", "echo_hiding")):
    answers = {
        name: trial["answer"] if is_correct(trial) else "AB".replace(trial["answer"], "")
        for name, trial in key["trials"].items()
        if trial["method"] in methods
    }
    path.write_text(json.dumps({"test": key["test"], "listener": listener, "answers": answers}))


def test_only_the_audio_reveals_the_answer(test_directory, key):
    page = test_directory / "page"
    for name, trial in key["trials"].items():
        sounds = {role: soundfile.read(page / f"audio/{name}-{role}.wav")[0] for role in "ABX"}
        assert min("AB", key=lambda r: np.std(sounds[r] - sounds["X"])) == trial["answer"]
    files = [path.read_bytes() for path in page.glob("audio/*")]
    assert len(set(files)) == len(files) == TRIAL_COUNT * 3
    assert "qim" not in (page / "index.html").read_text()


@pytest.mark.parametrize("width", [390, 1280])
def test_saved_answers_are_offered_after_reload(open_tab, test_directory, tmp_path, width):
    listener = MARKUP + "x" * 60
    page = open_tab(listener)
    page.set_viewport_size({"width": width, "height": 800})
    answer_trial(page)
    expect(page.locator("#save-status")).to_contain_text("1 of 4 answers saved")
    page.reload()
    expect(page.locator("#sessions")).to_have_text(f"Continue as {listener}: 1 of 4 answers saved")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.is_hidden("#storage-warning")
    page.locator("#sessions button").press("Enter")
    assert page.inner_text("#position") == "Trial 2 of 4"
    for _ in range(TRIAL_COUNT - 1):
        answer_trial(page)
    download_sheet(page, tmp_path / "sheet.json")
    scores = earmarkbench.abx_score(test_directory, tmp_path)
    assert scores[["abx", "trials", "unanswered"]].to_numpy().tolist() == [[0.5, 2, 0]] * 2


def test_tabs_of_one_listener_share_answers_regardless_of_case(open_tab, tmp_path):
    first = open_tab("Zoë Strauß")
    second = open_tab(" ZOE\N{COMBINING DIAERESIS}  strauss")
    for index, (page, choice) in enumerate([(first, "A"), (second, "B")] * 2):
        page.get_by_text(f"Trial {index + 1} of 4").wait_for()
        answer_trial(page, choice)
    first.wait_for_selector("#save")
    sheets = [download_sheet(page, tmp_path / "sheet.json") for page in (first, second)]
    assert sheets[0]["answers"] == sheets[1]["answers"]
    assert sorted(sheets[0]["answers"].values()) == list("AABB")
    assert open_tab("another listener").inner_text("#position") == "Trial 1 of 4"


@pytest.mark.parametrize("fault", STORAGE_FAULTS)
def test_blocked_storage_is_reported_and_unload_is_confirmed(context, open_tab, tmp_path, fault):
    context.add_init_script(STORAGE_FAULTS[fault])
    assert open_tab().is_visible("#storage-warning")
    page = open_tab("robot")
    for _ in range(TRIAL_COUNT):
        answer_trial(page)
    assert "saved" not in page.inner_text("#save-status")
    with page.expect_event("dialog") as dialog:
        page.close(run_before_unload=True)
    assert dialog.value.type == "beforeunload"
    dialog.value.dismiss()
    assert len(download_sheet(page, tmp_path / "sheet.json")["answers"]) == TRIAL_COUNT


def test_scores_have_intervals_and_duplicate_file_counts_once(test_directory, key, tmp_path):
    for index, listener in enumerate(["Ann Lee", " ANN  lee", "Bo"]):
        write_sheet(tmp_path / f"{index}.json", key, listener, lambda t: t["method"] == "qim")
    scores = earmarkbench.abx_score(test_directory, tmp_path).set_index("method")
    assert scores.loc["qim"].tolist() == pytest.approx([1, 0.025 ** (1 / 4), 1, 2, 4, 0], abs=1e-4)
    assert scores.loc["echo_hiding", "abx"] == 0


def test_incomplete_sheet_is_named_and_counted(test_directory, key, tmp_path, caplog):
    write_sheet(tmp_path / "first.json", key, "Ann", methods=["qim"])
    scores = earmarkbench.abx_score(test_directory, tmp_path).set_index("method")
    assert caplog.messages == ["Incomplete answer sheet: 'Ann' answered 2 of 4 trials."]
    assert scores["unanswered"].to_dict() == {"echo_hiding": 2, "qim": 0}
    assert np.isnan(scores.loc["echo_hiding", "abx"])
    caplog.clear()
    write_sheet(tmp_path / "second.json", key, "ann")
    scores = earmarkbench.abx_score(test_directory, tmp_path)
    assert scores[["listeners", "trials", "unanswered"]].to_numpy().tolist() == [[1, 2, 0]] * 2
    assert not caplog.messages


def test_conflicting_answers_of_one_listener_are_refused(test_directory, key, tmp_path):
    write_sheet(tmp_path / "first.json", key, "Ann")
    write_sheet(tmp_path / "second.json", key, "ann", lambda _: False)
    with pytest.raises(earmarkbench.InputError, match="answers conflict"):
        earmarkbench.abx_score(test_directory, tmp_path)


def test_answers_to_another_test_are_refused(test_directory, key, tmp_path):
    write_sheet(tmp_path / "a.json", {**key, "test": "another"}, "one")
    with pytest.raises(earmarkbench.InputError, match="another test"):
        earmarkbench.abx_score(test_directory, tmp_path)
