"""The examples in the manual run, each page in a folder that holds the demo's output.

A block is left out if the line above it is `<!-- not run: the reason -->`.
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


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=name)
def test_python_examples(beside_the_demo, page):
    namespace = {}
    for number, code in enumerate(blocks(page, "python"), 1):
        exec(compile(code, f"{name(page)}, example {number}", "exec"), namespace)


def test_the_command_reference(beside_the_demo):
    page = ROOT / "docs/cli.md"
    for line in "".join(blocks(page, "sh")).splitlines():
        _, command, *arguments = shlex.split(line)
        # Drawing is slow, and the demo has drawn these reports.
        assert cytosift(command, *arguments, *["--no-report"] * (command in ("predict", "cluster")))
    text = page.read_text(encoding="utf-8")
    for command in main.commands.values():
        assert f"## {command.name}\n" in text
        flags = ((option.secondary_opts or option.opts)[0] for option in command.params)
        assert [flag for flag in flags if flag[0] == "-" and flag not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
