"""Classify a photograph that no party sees.

python classify.py MODEL.onnx PHOTO.jpg LABELS.txt
"""

import sys
from pathlib import Path

import castor_mpc as castor
import numpy as np
from PIL import Image, ImageOps

model, photo, labels = sys.argv[1:]

with castor.InferenceSession(model) as session:
    (port,) = session.get_inputs()
    channels, height, width = (size if isinstance(size, int) else 224 for size in port.shape[1:])
    upright = ImageOps.exif_transpose(Image.open(photo)).convert("RGB" if channels == 3 else "L")
    pixels = np.atleast_3d(ImageOps.fit(upright, (width, height)))
    if channels == 3:  # as ImageNet's models expect
        pixels = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    (scores,) = session.run(None, {port.name: pixels.transpose(2, 0, 1)[None]})

names = Path(labels).read_text(encoding="utf-8").splitlines()
for best in np.argsort(-scores[0])[:3]:
    print(f"{scores[0, best]:6.2f}  {names[best]}")
