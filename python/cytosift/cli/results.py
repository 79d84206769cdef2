"""What several commands say once they have finished."""

from pathlib import Path

import cytosift as cs
from cytosift._util.names import counted
from cytosift.cli.terminal import say


def say_counts(result: "cs.RunResult", out: Path) -> None:
    counts = result.counts
    done = counts["sample"].nunique()
    summary = f"Counted {counted(counts['population'].nunique(), 'population')}"
    summary += f" in {counted(done, 'sample')}: {out / 'counts.csv'}"
    say(summary + f" ({result.reused:,} done earlier)" * bool(result.reused))
    if "review" in counts and (flagged := counts["sample"][counts["review"] != ""].nunique()):
        say(f"Flagged {counted(flagged, 'sample')} for a look; the review column says why.")
    if result.failures:
        say(f"Skipped {counted(len(result.failures), 'sample')}: {out / 'failures.csv'}")
    say_report(out)


def say_report(out: Path) -> None:
    if (page := out / "report.html").exists():
        say(f"Open {page} to see the results.")
