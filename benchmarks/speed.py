"""Time and memory of the whole process, beside the peers and on large images.

python benchmarks/speed.py [start] [peers] [tiles]
"""

import sys
import tempfile

from common import command, fill, heading, mosaic, peer, psnr, row, thin


def start():
    heading("Start-up", "Seconds")
    with tempfile.TemporaryDirectory() as cache:
        row("First fill, which compiles", fill(thin(mosaic(64), 0.2), NUMBA_CACHE_DIR=cache)[1])
    row("`recon --help`", min(command("--help")[0] for _ in range(5)))
    row("A 32 x 32 fill", fill(thin(mosaic(32), 0.2), repeats=5)[1])


def peers():
    heading("Image", "Quality", "Seconds", "Bytes a pixel", "Peer", "Its seconds", "Ratio")
    runs = (
        (512, 0.2, "balanced", "OpenCV FSR (fast)"),
        (1024, 0.1, "fast", "scikit-image biharmonic"),
        (4096, 0.1, "fast", "OpenCV Telea"),
    )
    for side, keep, quality, name in runs:
        damaged = thin(mosaic(side), keep)
        (_, seconds, peak), theirs = fill(damaged, "--quality", quality, repeats=2), peer(name, damaged)[1]
        row(f"{side}², {keep:.0%} known", quality, seconds, round(peak / side**2), name, theirs, theirs / seconds)


def tiles():
    heading("Image", "Quality", "`--max-memory`", "PSNR in dB", "Seconds", "Peak MiB")
    runs = [(2048, quality, memory) for quality in ("fast", "balanced") for memory in ("4G", "700M")]
    for side, quality, memory in [*runs, (10_000, "fast", "2G")]:
        result, seconds, peak = fill(thin(mosaic(side), 0.2), "--quality", quality, "--max-memory", memory)
        row(f"{side}², 20% known", quality, memory, f"{psnr(result, mosaic(side)):.3f}", seconds, round(peak / 2**20))


if __name__ == "__main__":
    for section in (start, peers, tiles):
        if section.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            section()
