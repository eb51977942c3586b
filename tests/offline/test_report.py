"""The page that --report writes."""

import base64
import io
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from uw_restore_tools.batches.job import Job, Outcome, Status
from uw_restore_tools.batches.report import Report

from .make_photos import SCENE, save
from .make_videos import make_video


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.rows = [], [{"text": "", "pictures": []}]
        self.feed(Path(path).read_text("utf-8"))
        self.top, *rows = self.rows
        self.rows = [row for row in rows if not row["text"].startswith("RawRestored")]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "tr":
            self.rows.append({"text": "", "pictures": []})
        if tag == "img":
            picture = base64.b64decode(dict(attributes)["src"].removeprefix("data:image/webp;base64,"))
            self.rows[-1]["pictures"].append(np.asarray(Image.open(io.BytesIO(picture))))

    def handle_data(self, data):
        self.rows[-1]["text"] += data


def test_what_needs_a_look_comes_first_also_after_a_rerun(cli):
    save(Path("in/a_fine.png")), save(Path("in/b_unlit.png"), np.zeros_like(SCENE))
    make_video(Path("in/a_turned.mp4"), rotation=90)
    whole = make_video(Path("in/c_cut.mkv")).read_bytes()
    Path("in/c_cut.mkv").write_bytes(whole[:-150])
    Path("in/d_bad.jpg").write_text("no picture")
    for status in ("Restored", "Done earlier"):
        cli("enhance", "in", "out", "--report", "out/run.html", status=1)
        page = Page("out/run.html")
        bad, cut, unlit, fine, turned = page.rows
        assert "d_bad.jpg" in bad["text"] and "not a picture" in bad["text"] and not bad["pictures"]
        assert "c_cut.mkv" in cut["text"] and "Salvaged" in cut["text"] and " s" in cut["text"]
        assert "b_unlit.png" in unlit["text"] and "left alone: 1" in unlit["text"]
        for row in (fine, turned):
            raw, restored = row["pictures"]
            assert status in row["text"] and restored[..., 0].mean() > raw[..., 0].mean() + 10
        assert turned["pictures"][0].shape == turned["pictures"][1].shape == (160, 96, 3)
        assert "retinex; terms: non-commercial" in page.top["text"]


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such names")
def test_names_stay_text(cli):
    names = ["<img src=x onerror=alert(1)>&amp;\"'.png", "re\u0301cif गोता.png"]
    for name in (*names, "a\udcff\n\u202egpj.png"):
        save(Path("in", name))
    cli("enhance", "in", "out", "--report", "run.html")
    page = Page("run.html")
    text = "".join(row["text"] for row in page.rows)
    assert all(f"in/{name}" in text and Path("out", name).exists() for name in names)
    assert r"a\udcff\n\u202egpj.png" in text and [tag for tag, _ in page.tags].count("img") == 6


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such names")
def test_names_stay_text_in_the_terminal(cli):
    Path("in").mkdir(), Path("in/\x1b[2J.png").write_text("no picture")
    assert r"in/\x1b[2J.png: " in cli("enhance", "in", "out", status=1)


def test_ten_thousand_rows_are_folded_and_the_one_failure_is_first():
    jobs = [Job(Path(f"in/{index}.jpg"), Path(f"out/{index}.jpg"), 1) for index in range(10_000)]
    report = Report(Path("run.html"), jobs, overwrite=False)
    for job in jobs[1:-1]:
        report.add(job, Outcome(Status.RESTORED))
    report.add(jobs[-1], Outcome(Status.FAILED, "Unreadable."))
    report.write("A summary.")
    report.close()
    page = Page("run.html")
    folds = [attributes for tag, attributes in page.tags if tag == "details"]
    assert len(page.rows) == 10_000 and len(folds) == 50 and sum("open" in fold for fold in folds) == 1
    assert "in/9999.jpg" in page.rows[0]["text"] and "in/0.jpg" in page.rows[1]["text"]


@pytest.mark.parametrize(
    ("name", "wording"),
    [("in/a.png", "not name an .html"), ("mine.html", "not a report"), ("mine.html/a.html", "cannot be written")],
)
def test_a_report_replaces_nothing_else(cli, fingerprint, tmp_path, name, wording):
    save(Path("in/a.png")), Path("mine.html").write_text("<!doctype html>mine")
    before = fingerprint(tmp_path)
    assert wording in cli("enhance", "in", "out", "--report", name, status=1) and fingerprint(tmp_path) == before
