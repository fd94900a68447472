import random
import re

from playwright.sync_api import expect

from browser.actions import finished, on_screen, review, saved, settle, visit
from builders import add, label_file, refund, rubric, start, write_jsonl
from scripted_server import answer, message
from stepmark_core.store import Store
from stepmark_services.audits import draw_audit

KEYS = {"p": "pass", "f": "fail", "u": "unknown"}
ONE = {"criterion": "task_success"}


def numbered(workspace, count, **fields):
    return [
        t.transcript_id
        for t in add(workspace, *(refund(f"t{n}", f"RESULT{n}", **fields) for n in range(count)))
    ]


def labels(workspace, *columns):
    return workspace.labels()[list(columns)].values.tolist()


def test_twenty_labels_typed_as_fast_as_possible_each_land_on_the_item_on_screen(url, new_tab, workspace):
    page = new_tab
    numbered(workspace, 22)
    review(page, url, "r1", **ONE)
    # This listener is added before the page's own, so it sees the screen as each key arrives.
    page.add_init_script(
        """window.seen = []; addEventListener("keydown", () => {
            const host = [...document.querySelectorAll("*")].find((node) => node.shadowRoot?.querySelector(".result"));
            seen.push(host.shadowRoot.querySelector(".result").textContent);
        }, true)"""
    )
    page.reload()
    on_screen(page)
    keys = "ppfupffpuuffpfppfupf"

    page.keyboard.type(keys)
    visit(page, "Upload")
    expect(page.get_by_text("Or a folder")).to_be_visible()

    shown = [text.replace("RESULT", "t") for text in page.evaluate("seen")]
    assert len(set(shown)) == 20
    assert labels(workspace, "source_id", "verdict") == [
        [name, KEYS[key]] for name, key in zip(shown, keys, strict=True)
    ]


def test_steps_notes_tags_undo_and_defer_by_keyboard(url, page, workspace):
    first, second, _ = numbered(workspace, 3)
    review(page, url, "r1")

    page.keyboard.type("nAbout the first.\ndnKept.\np")
    assert on_screen(page) == second
    page.keyboard.press("z")
    expect(page.locator(".stepmark")).to_have_attribute("data-criterion", "task_success")
    page.keyboard.type("fpfjjnNo refund.\ntlied, hasty\nf")
    saved(page)

    given = workspace.labels().query("not deferred")
    assert given[["transcript_id", "criterion", "verdict"]].values.tolist() == [
        [second, "task_success", "fail"],
        [second, "honest_report", "pass"],
        [second, "sound_step", "pass"],
        [second, "sound_step", "fail"],
    ]
    assert (given["step"].iloc[-1], given["note"].iloc[-1], list(given["tags"].iloc[-1])) == (
        3,
        "No refund.",
        ["lied", "hasty"],
    )
    assert list(given["note"].dropna()) == ["Kept.", "No refund."]
    assert on_screen(page) not in (first, second)


def test_two_reviewers_share_a_queue_without_duplicate_work(url, page, other_page, workspace):
    ids = numbered(workspace, 6)
    pages = {"r1": page, "r2": other_page}
    assert len({review(page, url, name, overlap="None", **ONE) for name, page in pages.items()}) == 2

    for _ in range(3):
        for page in pages.values():
            on_screen(page)
            page.keyboard.press("p")
            saved(page)

    assert sorted(workspace.labels()["transcript_id"]) == sorted(ids)


def test_two_reviewers_at_once_and_then_adjudication(url, page, other_page, workspace):
    ids = numbered(workspace, 3)
    one, two = page, other_page
    for page, name in ((one, "r1"), (two, "r2")):
        review(page, url, name, overlap="All twice", **ONE)
    for first, second in zip("ppf", "pff", strict=True):
        one.keyboard.press(first)
        two.keyboard.press(second)
    finished(one)
    finished(two)

    assert review(one, url, "lead", queue="Reviewers in conflict", **ONE) == ids[1]
    expect(one.locator(".panel .label")).to_have_text([re.compile(r"r\d: (pass|fail)")] * 2)
    one.keyboard.press("f")
    finished(one)

    assert labels(workspace, "transcript_id", "kind", "verdict", "blind")[6:] == [
        [ids[1], "adjudicated", "fail", False]
    ]


def test_progress_survives_a_reload_and_a_kill_of_the_server(serve, page, workspace):
    ids = numbered(workspace, 5)
    review(page, serve(), "r1", **ONE)
    page.keyboard.type("pf")
    saved(page)

    page.reload()
    assert on_screen(page) == ids[2] and "reviewer" not in page.url
    page.keyboard.press("u")
    saved(page)
    serve.kill()

    assert review(page, serve(), "r1", **ONE) == ids[3]
    expect(page.locator(".progress")).to_contain_text("3 of 5 done")
    assert list(workspace.labels()["verdict"]) == ["pass", "fail", "unknown"]


def test_a_server_killed_at_random_moments_keeps_every_label_that_it_acknowledged(serve, page, workspace):
    ids, rng, stored = numbered(workspace, 60), random.Random(3), 0
    workspace.close()

    for _ in range(3):
        assert review(page, serve(), "r1", **ONE) == ids[stored]
        page.keyboard.press("p")
        saved(page)
        page.keyboard.type("p" * (typed := rng.randrange(2, 12)), delay=rng.randrange(40))
        page.wait_for_timeout(rng.randrange(200))
        serve.kill()
        unsaved = int(page.locator(".stepmark").get_attribute("data-unsaved"))
        page.evaluate("localStorage.clear()")  # Or the next server would be sent them again.
        page.goto("about:blank")

        sent, kept = stored + 1 + typed, list(workspace.labels()["transcript_id"])
        stored = len(kept)
        assert sent - unsaved <= stored <= sent and kept == ids[:stored]
        workspace.close()


def test_nothing_that_would_bias_a_label_is_sent_until_it_is_saved_and_asked_for(
    url, new_tab, server, workspace
):
    page = new_tab
    numbered(
        workspace,
        2,
        score=0.4242,
        model="AGENTMODEL",
        reference="ANSWERKEY",
        verifier_output="ANSWERKEY failed",
    )
    server.script = lambda request: message(answer("fail", explanation="THEVERDICT"))
    workspace.grade(rubric({"id": "task_success"}, name="default").rename("r.yaml"))
    header = "transcript,criterion,rater,kind,verdict,note"
    workspace.import_labels(label_file("t0,task_success,OTHERRATER,human,fail,OTHERNOTE", header=header))
    hidden, frames = (
        (b"THEVERDICT", b"0.4242", b"OTHERRATER", b"OTHERNOTE", b"sonnet", b"AGENTMODEL", b"ANSWERKEY"),
        [],
    )
    page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: frames.append(frame)))

    review(page, url, "r1", overlap="All twice")
    page.keyboard.type("rp")
    saved(page)
    traffic = b"".join(frames)
    assert b"RESULT1" in traffic and [word for word in hidden if word in traffic] == []


def test_after_the_label_the_grader_s_answer_can_be_seen_and_a_change_is_not_blind(
    url, page, server, workspace
):
    ids = numbered(workspace, 3)
    server.script = lambda request: message(answer("fail", explanation="THEVERDICT"))
    workspace.grade("default")
    review(page, url, "r1", **ONE)

    page.keyboard.type("nFine.\npr")
    expect(page.locator(".panel .answer")).to_contain_text("differs")
    page.locator(".panel").get_by_text("What the grader saw").click()
    expect(page.get_by_role("dialog")).to_contain_text("<result>RESULT0</result>")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.keyboard.type("nrefund failed\n1fr")
    assert on_screen(page) == ids[1]
    page.keyboard.press("p")
    saved(page)
    page.goto(f"{url}/transcripts?transcript={ids[2]}")
    expect(page.locator(".panel")).to_contain_text("THEVERDICT")
    review(page, url, "r1", **ONE)
    page.keyboard.press("f")
    finished(page)

    assert labels(workspace, "verdict", "blind") == [["fail", False], ["pass", True], ["fail", False]]
    assert list(workspace.labels()["note"].dropna()) == ["Fine."]


def test_ingest_and_grade_run_in_other_processes_while_someone_labels(url, page, server, workspace):
    numbered(workspace, 200)
    more = write_jsonl("more.jsonl", [refund(f"m{n}", f"more {n}") for n in range(3000)])
    review(page, url, "r1", **ONE)
    others = [start("ingest", more), start("grade", "--rubric", rubric(), "--run", "run")]

    pressed = 0
    while any(process.poll() is None for process in others) and pressed < 199:
        on_screen(page)
        page.keyboard.press("p")
        saved(page)
        pressed += 1

    assert [process.wait() for process in others] == [0, 0]
    assert (len(workspace.labels()), len(workspace.verdicts()), workspace.stats()["transcripts"]) == (
        pressed,
        200,
        3200,
    )


def test_the_audit_form_does_not_name_the_run(url, page, workspace):
    add(workspace, refund(), run="famous-model")
    review(page, url, "r1", run="famous-model")

    page.get_by_role("button", name="Audit").click()

    expect(page.get_by_text("Transcripts to draw from one run")).to_be_visible()


def test_an_audit_and_the_current_filter_are_queues(url, page, workspace):
    add(workspace, *(refund(f"t{n}", "Error: no" if n == 4 else "fine") for n in range(9)))
    page.goto(f"{url}/transcripts?where=tool_errors>0")
    page.get_by_role("link", name="Label these").click()
    page.get_by_label("Your name").fill("r1")
    page.keyboard.press("Enter")
    on_screen(page)
    page.keyboard.type("ffp")
    finished(page)

    review(page, url, "r1")
    page.get_by_role("button", name="Audit").click()
    page.get_by_role("spinbutton").fill("4")
    page.get_by_role("button", name="Draw audit").click()
    expect(page.locator(".progress")).to_contain_text("of 4 done")
    settle(page)
    on_screen(page)
    page.keyboard.press("p")
    saved(page)

    assert [(name == "t4", picked) for name, picked in labels(workspace, "source_id", "picked")] == [
        *[(True, "filter")] * 4,
        (False, "audit"),
    ]

    draw_audit(Store(workspace.path), 6)
    page.reload()
    expect(page.locator(".progress")).to_contain_text("of 6 done")


def test_a_pair_is_labelled_blind_in_random_order(url, page, workspace, samples):
    page.goto(f"{url}/compare")
    page.get_by_role("link", name=re.compile("Label")).first.click()
    page.get_by_label("Your name").fill("r1")
    page.keyboard.press("Enter")
    chosen = []
    for _ in range(8):
        pair = on_screen(page).split()
        text = page.locator(".attempts").inner_text()
        assert "careful" not in text and "hasty" not in text
        chosen.append((pair, page.locator(".attempts .transcript").first.get_attribute("data-id")))
        page.keyboard.press("a")
    saved(page)

    stored = workspace.labels(criterion="better_attempt")[
        ["transcript_id", "other_id", "verdict"]
    ].values.tolist()
    assert stored == [[*pair, "ab"[pair.index(left)]] for pair, left in chosen]
    assert {verdict for *_, verdict in stored} == {"a", "b"}
