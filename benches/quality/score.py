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

DIRECTIONS = ("Opus to PCMU", "PCMU to Opus")
CEILING = "G.711 alone"

# The least PESQ on synthetic speech, in each direction.
FLOORS = {
    "clean": (3.8, 4.2),
    "30 ms PCMU packets": (3.8, 4.2),
    "5% loss": (3.55, 3.1),
    "10% loss": (3.3, 2.6),
    "jitter 0-80 ms": (3.6, 3.9),
}
# How far below SILK our encoder may be, and how far below G.711 alone where that misses the clean floor.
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
    misses = []
    ceilings = {speech: mean_score(cells[CEILING, direction, speech]) for speech in speeches}
    rows = [[CEILING, "", *(f"{ceiling:.2f}" for ceiling in ceilings.values()), ""]]
    floors = {network: both[DIRECTIONS.index(direction)] for network, both in FLOORS.items()}
    # No server can undo the noise of G.711, which alone holds some voices under the clean floor.
    caps = {speech: ceiling - TOLERANCE for speech, ceiling in ceilings.items() if ceiling < floors["clean"]}
    for network, floor in floors.items():
        row = [network, str(floor)]
        for speech in speeches:
            pairs = cells[network, direction, speech]
            row.append(f"{mean_score(pairs):.2f} ({min(pair['pesq'] for pair in pairs):.2f})")
            if speech.startswith("synthetic") and mean_score(pairs) < min(floor, caps.get(speech, floor)):
                misses.append(f"{direction}, {network}, {speech}: PESQ {mean_score(pairs):.2f}")
        delays = [pair["delay_ms"] for speech in speeches for pair in cells[network, direction, speech]]
        rows.append([*row, f"{median(delays):.1f} ({max(delays):.1f})"])
        if network == "clean" and median(delays) > MAX_CLEAN_DELAY_MS:
            misses.append(f"{direction}, clean: delay {median(delays):.1f} ms")
    title = f"{direction}: mean PESQ and median delay, with the worst call in brackets"
    print_table(title, ["Network", "floor", *speeches, "delay, ms"], rows)
    for speech, cap in caps.items():
        if speech.startswith("synthetic"):
            print(f"\nG.711 alone misses the clean floor on {speech}, so its floors stop at {cap:.2f}.")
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
    rows = [[speech, *(f"{mean_score(cells['lossy caller', mode, speech]):.2f}" for mode in modes)] for speech in speeches]
    print_table("Our two Opus modes at 5% loss toward the caller, wideband", ["Speech", *modes], rows)


def main(folder: Path) -> None:
    pairs: list[Pair] = json.loads((folder / "pairs.json").read_text())
    cells: Cells = defaultdict(list)
    with ProcessPoolExecutor() as pool:
        scores = pool.map(score, *([folder / pair[side] for pair in pairs] for side in ("said", "heard")))
        for pair, result in zip(pairs, scores, strict=True):
            cells[pair["row"], pair["column"], pair["speech"]].append(pair | {"pesq": result})
    speeches = list(dict.fromkeys(pair["speech"] for pair in pairs))
    misses = [miss for direction in DIRECTIONS for miss in report_networks(cells, speeches, direction)]
    misses += report_encoder(cells, speeches)
    report_fec(cells, speeches)
    if misses:
        sys.exit("\nMissed:\n" + "\n".join(misses))
    print("\nNo target was missed.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
