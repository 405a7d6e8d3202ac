"""Classifies an image: python classify.py model.tflite image.jpg --labels labels.txt (needs Pillow)."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import fastlite


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("image", type=Path)
    parser.add_argument("--labels", type=Path, help="one name a line (default: the classes' numbers)")
    parser.add_argument(
        "--range", type=float, nargs=2, default=(-1, 1), help="of a float model's pixels (default: -1 1)"
    )
    parser.add_argument("--top", type=int, default=5)
    arguments = parser.parse_args()

    interpreter = fastlite.Interpreter(arguments.model)
    source, result = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
    if len(source["shape"]) != 4 or source["shape"][3] not in (1, 3):
        parser.error(f"the model takes shape {source['shape'].tolist()}, and not an image [1, height, width, 1 or 3]")
    _, height, width, channels = source["shape"]
    with Image.open(arguments.image) as image:
        upright = ImageOps.exif_transpose(image).convert("L" if channels == 1 else "RGB")
    pixels = np.asarray(upright.resize((width, height)), np.float32)
    if np.issubdtype(source["dtype"], np.floating):
        pixels = np.interp(pixels, (0, 255), arguments.range)
    else:
        limits = np.iinfo(source["dtype"])
        pixels = np.interp(pixels, (0, 255), (limits.min, limits.max)).round()

    scores = interpreter.run(pixels.reshape(source["shape"]).astype(source["dtype"]))[0].ravel().astype(np.float32)
    scale, zero_point = result["quantization"]
    if scale:
        scores = (scores - zero_point) * scale
    labels = arguments.labels.read_text(encoding="utf-8").rstrip().splitlines() if arguments.labels else None
    if labels and len(labels) != len(scores):
        parser.error(f"{arguments.labels} has {len(labels)} labels, but the model has {len(scores)} classes")
    for index in np.argsort(-scores, kind="stable")[: arguments.top]:
        print(f"{scores[index]:.3f} {labels[index] if labels else index}")


if __name__ == "__main__":
    main()
