import json
import re
import zipfile
from html.parser import HTMLParser
from pathlib import Path

import pytest

from builders import add, label_file, refund
from judged import store_of
from stepmark import InputError
from stepmark_core.model.verdict import Item, Quote, Scored, Verdict
from stepmark_core.store.tables.verdicts import save_verdicts

HOSTILE = "</td></svg><script>alert(1)</script> <img src=x onerror=y> ![x](x.png) {{ 7 * 7 }}"


def edited(path, member, old, new):
    with zipfile.ZipFile(path) as source, zipfile.ZipFile("edited.zip", "w") as target:
        for name in source.namelist():
            data = source.read(name)
            assert name != member or old in data
            target.writestr(name, data.replace(old, new) if name == member else data)
    return "edited.zip"


def test_every_format_has_the_same_figures_and_says_what_they_rest_on(samples):
    html, markdown, data = (samples.report(f"r.{end}").read_text("utf-8") for end in ("html", "md", "json"))

    figures = [
        c[name] for c in json.loads(data)["calibrations"] for name in ("accuracy", "corrected_pass_rate")
    ]
    shown = ["{value:.0%} ({low:.0%} to {high:.0%})".format(**figure) for figure in figures if figure]
    for text in (re.sub("</?small>", "", html), markdown):
        assert len(shown) >= 6 and all(figure in text for figure in shown)
        order = [
            "Synthetic",
            "Conclusion",
            "model-labelled",
            "Figures",
            "Missed failure",
            "Method",
            "Who labelled",
        ]
        assert sorted(order, key=text.index) == order


def test_a_third_party_can_verify_a_report_and_sees_any_edit(samples, cli):
    path = samples.report("r.zip")

    assert "Verified" in cli("report", "--verify", path, "--db", "none.duckdb", process=True).stdout
    assert not Path("none.duckdb").exists()
    tampered = edited(path, "data/labels.jsonl", b'"verdict":"fail"', b'"verdict":"pass"')
    assert "accuracy.value is" in cli("report", "--verify", tampered, code=1).stderr
    added = ("report.json", b'"conclusion":', b'"accuracy": 1, "conclusion":')
    for change in (
        added,
        ("report.json", b'"n": 30', b'"n": 300'),
        ("report.html", b"Too few labels", b"Trusted"),
    ):
        assert not samples.verify_report(edited(path, *change)).verified
    for change in (("report.json", b"{", b"["), ("data/verdicts.jsonl", b'"seq":', b'"x); --":')):
        with pytest.raises(InputError, match="is not a report"):
            samples.verify_report(edited(path, *change))
    with zipfile.ZipFile(path, "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr("report.html", archive.read("report.html"))
    with pytest.raises(InputError, match="two files of one name"):
        samples.verify_report(path)


def test_users_text_stays_text(workspace):
    (transcript,) = add(workspace, refund(HOSTILE, HOSTILE), run="<b>run</b>")
    answer = Scored("pass", HOSTILE, (Quote(2, HOSTILE, True),), confidence=0.9)
    facts = {"criterion": HOSTILE, "grader": HOSTILE, "model": HOSTILE, "key": "k"}
    save_verdicts(
        store_of(workspace), [Verdict(item=Item(transcript.transcript_id, 2), answer=answer, **facts)]
    )
    row = f"{HOSTILE},{HOSTILE},{HOSTILE},human,fail,2,{HOSTILE},{HOSTILE}"
    workspace.import_labels(
        label_file(row, header="transcript,criterion,rater,kind,verdict,step,note,picked")
    )

    html, markdown = (workspace.report(name).read_text("utf-8") for name in ("r.html", "r.md"))

    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *dict(attributes)])
    parser.feed(html)
    assert "blockquote" in tags and not tags & {"script", "img", "b", "a", "src", "href", "onerror"}
    assert "Step 2: refund(" in html and "{{ 7 * 7 }}" in html
    assert "<" not in markdown.replace("\\<", "") and "![x]" not in markdown


def test_a_quoted_step_has_its_keys_masked(workspace):
    add(workspace, refund("a", "Error: bad key sk-" + "a1" * 15))
    rows = label_file(
        "a,ok,r1,human,fail,2",
        "a,ok,judge,model,pass,2",
        header="transcript,criterion,rater,kind,verdict,step",
    )
    workspace.import_labels(rows)

    text = workspace.report("report.html").read_text("utf-8")

    assert "bad key [secret]" in text and "a1a1" not in text
