"""The viewer's page, driven in Chromium."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from shown import HOSTILE
from support import TESTS, cli, foreign, hosted, tiny_run

import covey

DICE, LOWEST = f"pettingzoo:{TESTS}/viewer/shown.py:Dice", f"{TESTS}/viewer/shown.py:lowest"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "These tests need Chromium on the path. On Debian: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser):
    """Opens a file. Any script error, or any request but for that file, fails the test."""
    page, faults = browser.new_page(offline=True), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda x: x.is_navigation_request() or faults.append(x.url))

    def open_file(name):
        page.goto(Path(name).absolute().as_uri())
        return page

    yield open_file
    page.close()
    assert not faults


def settled(page):
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")
    return page


def numbers(within, selector):
    texts = within.locator(selector).evaluate_all("all => all.map(each => each.value)")
    return [float(text or "nan") for text in texts]


def of_episode(record, name, episode):
    return record[name][record["episode"] == episode]


def test_two_policies_show_the_numbers_of_their_records(show, capsys):
    run = tiny_run("iql", DICE, {"run.infos": ["cost"]}, out="run")
    assert cli(capsys, "view", "run", LOWEST, "--episodes", 5, "--out", "a.html")[0] == 0
    rule = covey.open(LOWEST, DICE).record(5, settings={"run.infos": ["cost"]})
    records, page = [run.record(5), rule], settled(show("a.html"))
    columns = page.locator(".policy").all()

    returns = [
        np.bincount(x["episode"], x[f"reward/{HOSTILE}"] + x["reward/plain"]) / 2 for x in records
    ]
    order = returns[0].argsort(kind="stable")
    assert numbers(page, "#episodes data") == np.transpose(returns)[order].ravel().tolist()

    page.locator("#episodes tr").last.click()
    settled(page).select_option("#agent", "plain")
    settled(page).fill("#scrubber", "3")
    for column, record in zip(columns, records, strict=True):
        seen, action, reward, cost = (
            of_episode(record, f"{name}/plain", order[-1])
            for name in ("observation", "action", "reward", "infos/cost")
        )
        assert numbers(column, ".saw data") == seen[3].tolist()
        assert numbers(column, ".earned data") == [reward[3], reward[:3].sum(), cost[3]]
        assert column.locator(".action").inner_text() == f"Action {action[3]}"
        assert (
            column.locator(".choice[aria-current=true] .name").inner_text().endswith(str(action[3]))
        )
        assert numbers(column, ".chose .trace data")[0] == action[3]
        assert numbers(column, ".strip data")[1] == reward.sum()

    observed, legal = (
        of_episode(records[0], f"{x}/plain", order[-1]) for x in ("observation", "action_mask")
    )
    assert not legal.all()
    for step, (seen, mask) in enumerate(zip(observed, legal, strict=True)):
        page.fill("#scrubber", str(step))
        seen, info = {HOSTILE: seen[:1], "time": seen[1:]}, {"action_mask": mask}
        values = run.policy.values({"plain": seen}, {"plain": info})["plain"]
        run.policy.act({"plain": seen}, {"plain": info})  # it has a memory
        shown = numbers(columns[0], ".choice data")
        np.testing.assert_allclose(shown, np.where(mask, values, np.nan), atol=1e-5)
        assert columns[1].locator(".illegal").count() == (~mask).sum()

    page.keyboard.press("End")
    last = of_episode(rule, "next_observation/plain", order[-1])[-1]
    assert numbers(columns[1], ".saw data") == last.tolist()

    page.keyboard.press("k")
    assert settled(page).locator(".agent h3").first.inner_text() == f"What {HOSTILE} chose"
    assert columns[0].locator(".saw .name").all_inner_texts() == [HOSTILE, "[0]", "[1]"]
    assert (page.title(), page.locator("img").count()) == ("Dice", 2)


def test_the_mouse_and_the_keys_move_through_an_episode(show, spread_run):
    spread_run.view("a.html", episodes=2)
    page, record = settled(show("a.html")), spread_run.record(2)
    clock, picture = page.locator("#clock"), page.locator(".picture img")

    box = page.locator(".strip .timeline").nth(2).bounding_box()
    page.mouse.click(box["x"] + box["width"] * 7.5 / 26, box["y"] + 5)
    assert (settled(page).input_value("#agent"), clock.inner_text()) == ("agent_2", "Step 7 of 25")
    assert numbers(page, ".saw data") == record["observation/agent_2"][7].tolist()
    assert page.locator(".saw h4").all_inner_texts()[:3] == [
        "velocity",
        "position",
        "landmark, slot 0",
    ]
    seen = {a: record[f"observation/{a}"][7] for a in record["agents"]}
    expected = spread_run.policy.probabilities(seen)["agent_2"]
    np.testing.assert_allclose(numbers(page, ".choice data"), expected, atol=1e-5)

    width, (x, y) = picture.bounding_box()["width"], record["position/agent_1"][7].tolist()
    picture.click(position={"x": width * (0.5 + x / 3), "y": width * (0.5 - y / 3)})
    assert settled(page).input_value("#agent") == "agent_1"

    before = picture.get_attribute("src")
    for key, step in [("ArrowRight", 8), ("Shift+ArrowRight", 18), ("Home", 0), ("ArrowLeft", 0)]:
        page.keyboard.press(key)
        assert clock.inner_text() == f"Step {step} of 25"
    assert picture.get_attribute("src") != before
    page.select_option("#speed", "Fast")
    page.keyboard.press("Space")
    expect(clock).to_have_text("Step 25 of 25")
    expect(page.locator("#play")).to_have_text("Play")
    page.click("#back")
    assert clock.inner_text() == "Step 24 of 25"
    page.keyboard.press("n")
    assert numbers(settled(page), ".saw data") == record["observation/agent_1"][25].tolist()

    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_notebook_shows_a_game_of_turns(show):
    view = covey.open("random", hosted("Nim")).view(episodes=3)
    Path("notebook.html").write_text(view._repr_html_())
    record = covey.open("random", hosted("Nim")).record(3)
    page = settled(show("notebook.html").frame_locator("iframe"))
    for agent in record["agents"]:
        page.locator("#agent").select_option(agent)
        acts = settled(page).locator(".action").inner_text().startswith("Action")
        assert acts == record[f"acted/{agent}"][0]


def test_an_observed_image_and_a_continuous_action_are_shown(show):
    covey.view(["random"], foreign("Screen"), out="a.html", episodes=1)
    assert settled(show("a.html")).locator(".saw canvas").evaluate("x => x.width") == 16

    walker, smooth = covey.open("random", "simple"), {"env.continuous_actions": True}
    walker.view("b.html", episodes=1, settings=smooth, pictures=False)
    page, record = settled(show("b.html")), walker.record(1, settings=smooth)
    np.testing.assert_allclose(numbers(page, ".chose data"), record["action/agent_0"][0], atol=1e-6)
    assert not page.locator("img").count()
