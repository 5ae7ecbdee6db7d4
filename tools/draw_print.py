"""Draw the print in sample_images/: a page, 10% of its pixels, and a page of other words that serves as the example."""

import subprocess
import sys
import textwrap
from pathlib import Path

from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

FOLDER = Path(__file__).parents[1] / "sample_images"
FONT = ImageFont.truetype(font_manager.findfont("DejaVu Serif"), 20)
PAPER, INK = 235, 30  # In grey levels.
MARGIN, LINE_HEIGHT, LETTER_WIDTH = 5, 23, 11  # In pixels.
PAGE = (
    "The ferry leaves the north pier at seven, and calls at both islands. "
    "In a storm it stays in the harbour until noon."
)
EXAMPLE = (
    "This garden was laid out on a steep slope behind the mill. It is famous for its pears, quinces and plums, which "
    "ripen very early against the brick wall. Visitors may enter by the lower gate, and should keep to the gravel "
    "paths. In winter the pond freezes over, and only the glass house is open. There, the oldest vine still bears "
    "fruit every year, just as it did when the first tenant planted it beside the door."
)


def draw_page(text, width, path):
    lines = textwrap.wrap(text, (width - 2 * MARGIN) // LETTER_WIDTH)
    page = Image.new("L", (width, len(lines) * LINE_HEIGHT + 2 * MARGIN), PAPER)
    for number, line in enumerate(lines):
        ImageDraw.Draw(page).text((MARGIN, MARGIN + number * LINE_HEIGHT), line, INK, FONT)
    path.parent.mkdir(exist_ok=True)
    page.save(path)


if __name__ == "__main__":
    draw_page(PAGE, 192, FOLDER / "print.png")
    draw_page(EXAMPLE, 400, FOLDER / "pages/garden.png")
    command = ["degrade", "print.png", "-o", "print-sparse.png", "--keep", "0.1", "--seed", "1", "--overwrite"]
    subprocess.run([sys.executable, "-m", "recon", *command], cwd=FOLDER, check=True)
