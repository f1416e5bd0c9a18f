"""Scores the files that the quality benchmark wrote, and fails if a target is missed."""

import json
import sys
import wave
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np
from pesq import pesq  # type: ignore[import-not-found]

NETWORKS = ("clean", "30 ms PCMU packets", "5% loss", "10% loss", "jitter 0-80 ms")

# The least PESQ on synthetic speech, for each of the networks.
FLOORS = {
    "Opus to PCMU": (3.8, 3.8, 3.55, 3.3, 3.6),
    "Wideband Opus to PCMU": (3.8, 3.8, 3.55, 3.3, 3.6),
    "PCMU to Opus": (4.2, 4.2, 3.1, 2.6, 3.9),
}
# How far below SILK our encoder may be, and how far below an offline decode that itself misses a floor.
TOLERANCE = 0.1
MAX_CLEAN_DELAY_MS = 24
MAX_KBIT_PER_S = 64

Pair = dict[str, Any]
Cells = dict[tuple[str, str, str], list[Pair]]


def read(path: Path) -> tuple[int, Any]:
    with wave.open(str(path)) as file:
        return file.getframerate(), np.frombuffer(file.readframes(file.getnframes()), "<i2")


def score(said: Path, heard: Path) -> float:
    rate, reference = read(said)
    return float(pesq(rate, reference, read(heard)[1], "nb" if rate == 8000 else "wb"))


def mean_score(pairs: list[Pair]) -> float:
    return mean(float(pair["pesq"]) for pair in pairs)


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    print(f"\n{title}\n")
    for row in [header, ["-" * width for width in widths], *rows]:
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |")


def report_networks(cells: Cells, speeches: list[str], direction: str) -> list[str]:
    misses, rows = [], []
    for network, floor in zip(NETWORKS, FLOORS[direction], strict=True):
        row = [network, str(floor)]
        for speech in speeches:
            ours = mean_score(cells[network, direction, speech])
            offline = mean_score(
                cells[f"{network}, offline", direction, speech] or cells["clean, offline", direction, speech]
            )
            is_judged = speech.startswith("synthetic")
            is_capped = is_judged and offline < floor
            row.append(f"{ours:.2f} ({offline:.2f}{'*' if is_capped else ''})")
            if is_judged and ours < (offline - TOLERANCE if is_capped else floor):
                misses.append(f"{direction}, {network}, {speech}: PESQ {ours:.2f}")
        delays = [pair["delay_ms"] for speech in speeches for pair in cells[network, direction, speech]]
        rows.append([*row, f"{median(delays):.1f}", f"{max(delays):.1f}"])
        if network == "clean" and median(delays) > MAX_CLEAN_DELAY_MS:
            misses.append(f"{direction}, clean: delay {median(delays):.1f} ms")
    title = f"{direction}: mean PESQ, with that of the codecs alone, offline, in brackets"
    print_table(title, ["Network", "floor", *speeches, "median delay, ms", "longest"], rows)
    return misses


def report_encoder(cells: Cells, speeches: list[str]) -> list[str]:
    misses, rows = [], []
    for band in ("narrowband", "wideband"):
        for speech in speeches:
            ours, silk = (mean_score(cells[band, encoder, speech]) for encoder in ("ours", "SILK"))
            rate = max(pair["kbit_per_s"] for pair in cells[band, "ours", speech])
            rows.append([band, speech, f"{ours:.2f}", f"{silk:.2f}", f"{rate:.1f}"])
            if rate > MAX_KBIT_PER_S or (not speech.startswith("synthetic") and ours < silk - TOLERANCE):
                misses.append(f"{band}, {speech}: PESQ {ours:.2f} against {silk:.2f}, at {rate:.1f} kbit/s")
    title = "Linear PCM to Opus, against SILK at complexity 5 and 32 kbit/s"
    print_table(title, ["Band", "Speech", "ours", "SILK", "our busiest second, kbit/s"], rows)
    return misses


def report_fec(cells: Cells, speeches: list[str]) -> None:
    modes = ["CELT", "SILK with FEC"]
    rows = [
        [speech, *(f"{mean_score(cells['lossy caller', mode, speech]):.2f}" for mode in modes)] for speech in speeches
    ]
    print_table("Our two Opus modes at 5% loss toward the caller, wideband", ["Speech", *modes], rows)


def main(folder: Path) -> None:
    pairs: list[Pair] = json.loads((folder / "pairs.json").read_text())
    cells: Cells = defaultdict(list)
    with ProcessPoolExecutor() as pool:
        scores = pool.map(score, *([folder / pair[side] for pair in pairs] for side in ("said", "heard")))
        for pair, result in zip(pairs, scores, strict=True):
            cells[pair["row"], pair["column"], pair["speech"]].append(pair | {"pesq": result})
    speeches = list(dict.fromkeys(pair["speech"] for pair in pairs))
    misses = [miss for direction in FLOORS for miss in report_networks(cells, speeches, direction)]
    print(f"\n* The codecs alone miss this floor, so the target is to be within {TOLERANCE} of them.")
    misses += report_encoder(cells, speeches)
    report_fec(cells, speeches)
    if misses:
        sys.exit("\nMissed:\n" + "\n".join(misses))
    print("\nNo target was missed.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
