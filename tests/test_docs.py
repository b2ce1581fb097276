"""The manual: its code runs and prints what it says, its links lead somewhere, and its reference is current."""

import re
import runpy
import shlex
from functools import cache
from pathlib import Path

import pytest

import itemlab
from itemlab.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
RUNNABLE = [ROOT / "README.md", ROOT / "docs" / "mirt.md", *sorted(ROOT.glob("docs/guides/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
DEMO = cache(itemlab.demo)  # most pages start with it


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.stem)
def test_the_code_runs_and_prints_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    """A `text` block holds lines that the code before it prints."""
    monkeypatch.setattr(itemlab, "demo", lambda seed=0, jobs=None: DEMO(seed=seed))
    monkeypatch.chdir(tmp_path)
    names, printed = {}, ""
    for language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(code, names)
        elif language == "sh":
            for words in (shlex.split(line, comments=True) for line in code.replace("\\\n", "").splitlines()):
                if words[:1] == ["itemlab"]:
                    main(words[1:])
        printed = " ".join(capsys.readouterr().out.split()) or printed
        if language == "text":
            for line in code.splitlines():
                assert " ".join(line.split()) in printed
    assert printed


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_every_page_is_linked():
    broken, reached = [], set()
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = (page.parent / path).resolve() if path else page
            reached |= {target} if page.name == "README.md" else set()
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, path, anchor))
    assert broken == []
    assert {page for page in PAGES if "docs" in page.relative_to(ROOT).parts} - reached == set()


def test_the_reference_is_current():
    for path, text in runpy.run_path(str(ROOT / "docs" / "reference.py"))["pages"]().items():
        assert path.read_text(encoding="utf-8") == text, "run: python docs/reference.py"
