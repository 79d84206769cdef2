"""The examples in the manual run, each page in a folder that holds the demo's output.

A block is left out if the line above it is `<!-- not run: the reason -->`. The tutorials have
tests of their own.
"""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from cytosift.cli import main
from small_study import contents

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDES = [page for page in PAGES if page.parent.name not in ("tutorials", "benchmarks")]


def blocks(page, language):
    pattern = rf"(^<!-- not run.*\n+)?^```{language}\n((?s:.*?))^```"
    found = re.findall(pattern, page.read_text(encoding="utf-8"), re.MULTILINE)
    return [code for skipped, code in found if not skipped]


def name(page):
    return page.relative_to(ROOT).as_posix()


def cytosift(*arguments):
    done = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    cytosift("demo", "--out", str(folder))
    return folder


@pytest.fixture
def beside_the_demo(demo, tmp_path, monkeypatch):
    shutil.copytree(demo, tmp_path / "cytosift-demo")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


def test_the_demo_finds_the_response_and_can_be_run_again(demo):
    counts = pd.read_csv(demo / "predict/counts.csv").query("population == 'CD8_cytokine'")
    means = counts.groupby("condition")["count"].mean()
    assert len(counts) == 12 and means["cd8_only"] > 2 * means["unstimulated"]
    before = contents(demo / "predict")
    cytosift("demo", "--out", str(demo))
    assert contents(demo / "predict") == before


@pytest.mark.parametrize("page", [page for page in GUIDES if blocks(page, "python")], ids=name)
def test_python_examples(beside_the_demo, page):
    namespace = {}
    for number, code in enumerate(blocks(page, "python"), 1):
        exec(compile(code, f"{name(page)}, example {number}", "exec"), namespace)


@pytest.mark.parametrize("page", [page for page in GUIDES if blocks(page, "sh")], ids=name)
def test_shell_examples(beside_the_demo, page):
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        _, command, *arguments = shlex.split(line)
        # Drawing is slow, and the demo has drawn these reports.
        assert cytosift(command, *arguments, *["--no-report"] * (command in ("predict", "cluster")))


def test_the_command_reference_has_every_option():
    text = (ROOT / "docs/cli.md").read_text(encoding="utf-8")
    for command in main.commands.values():
        assert f"## {command.name}\n" in text
        flags = ((option.secondary_opts or option.opts)[0] for option in command.params)
        assert [flag for flag in flags if flag[0] == "-" and flag not in text] == []


def test_every_flag_is_explained():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "python").rglob("*.py"))
    kinds = set(re.findall(r'\bFlag\(\s*"(\w+)"', source))
    text = (ROOT / "docs/trust.md").read_text(encoding="utf-8")
    assert kinds and {kind for kind in kinds if f"`{kind}`" not in text} == set()


def test_the_readme_lists_every_page():
    text = PAGES[0].read_text(encoding="utf-8")
    assert [name(page) for page in PAGES[1:] if f"({name(page)}" not in text] == []


def leads_somewhere(page, link):
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    if not anchor or not target.exists():
        return target.exists()
    headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
    return anchor in (re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not leads_somewhere(page, link)] == []
