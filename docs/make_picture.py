"""Makes images/status.svg from a real run: `python docs/make_picture.py [BACKEND]`.

It submits some jobs with a throwaway journal, and keeps one screen of `anybatch status --watch` from tmux.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.sax.saxutils import escape

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from anybatch import Client, JobSpec

COLUMNS, CELL, LINE, MARGIN = 100, 8.4, 21, 18
ALIGN = """case $ANYBATCH_INDEX in
    7 | 31) echo truncated input >&2; exit 1 ;;
    ? | ?? | 1[0-3]?) sleep 0.1 ;;
    *) sleep 100 ;;
esac"""


def stage(client: Client) -> None:
    """Bring a small campaign to a moment that is worth a look."""
    index = client.submit(JobSpec("sleep 3", name="index"))
    plot = client.submit(JobSpec("exit 2", name="plot"))
    publish = client.submit(JobSpec("true", name="publish", after=[plot]))
    align = client.submit_many([JobSpec(ALIGN, name="align", after=[index])] * 400, pack=20, max_running=4)
    client.submit(JobSpec("true", name="merge", after_any=align))
    client.detach()
    client.wait([index, plot, publish, *align[:140]], timeout=600)


def capture(socket: Path) -> str:
    """One screen of the live view, with its colours."""
    tmux = ["tmux", "-u", "-f", os.devnull, "-S", str(socket)]
    watch = shlex.join(["env", "LC_ALL=C.UTF-8", sys.executable, "-m", "anybatch", "status", "--watch"])
    subprocess.run([*tmux, "new", "-d", "-x", str(COLUMNS), "-y", "20", watch], check=True)
    try:
        for _ in range(60):
            time.sleep(1)
            screen = subprocess.check_output([*tmux, "capture-pane", "-pe"], encoding="utf-8")
            if "merge" in screen and re.search(r"\d running", screen):
                return screen.rstrip()
        raise SystemExit("the live view did not appear")
    finally:
        subprocess.run([*tmux, "kill-server"], check=False)


def draw(screen: str) -> str:
    """An SVG that needs no font from the web: each word is pinned to its cells."""
    console, lines, shapes = Console(), Text.from_ansi(screen).split(), []
    for row, line in enumerate(lines):
        y = MARGIN + LINE * (row + 0.7)
        for word in re.finditer(r"[━─]|[^\s━─]+", line.plain):
            style = line.get_style_at_offset(console, word.start())
            colour = (style.color.get_truecolor(MONOKAI) if style.color else MONOKAI.foreground_color).hex
            x, width = MARGIN + CELL * word.start(), CELL * len(word[0])
            if thickness := {"━": 5, "─": 1.5}.get(word[0]):
                place = f'x="{x:.1f}" y="{y - 5 - thickness / 2:.1f}" width="{width + 0.4:.1f}"'
                shapes.append(f'<rect {place} height="{thickness}" fill="{colour}"/>')
            else:
                look = ' font-weight="bold"' * bool(style.bold) + ' opacity="0.6"' * bool(style.dim)
                place = f'x="{x:.1f}" y="{y:.1f}" textLength="{width:.1f}"'
                shapes.append(f'<text {place} fill="{colour}"{look}>{escape(word[0])}</text>')
    size = f'width="{2 * MARGIN + CELL * COLUMNS:.0f}" height="{2 * MARGIN + LINE * len(lines)}"'
    font = 'font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="14"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    return "\n".join([head, f'<rect {size} rx="8" fill="#1e1f22"/>', *shapes, "</svg>\n"])


def main() -> None:
    """The folder is made in the current one, which the nodes must see."""
    with tempfile.TemporaryDirectory(dir=".", ignore_cleanup_errors=True) as name:
        folder = Path(name).absolute()
        os.environ.update(ANYBATCH_STATE_DIR=str(folder), ANYBATCH_SPOOL_DIR=str(folder / "spool"))
        client = Client(sys.argv[1] if sys.argv[1:] else "slurm")
        try:
            stage(client)
            screen = capture(folder / "tmux")
        finally:
            client.cancel(client.jobs())
    picture = draw(f"$ anybatch status --watch\n{screen}")
    (Path(__file__).parent / "images" / "status.svg").write_text(picture, encoding="utf-8")


if __name__ == "__main__":
    main()
