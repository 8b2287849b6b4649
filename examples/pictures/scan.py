"""Make the picture in docs/scan.md, from a rendered walk around a room.

python examples/pictures/scan.py docs/images/scan.jpg
"""

import sys

import numpy as np
from PIL import Image

from theodolite import Scan
from theodolite.render.colours import colourise
from theodolite.synthetic.scans import room_loop

sequence = room_loop(3, 120)
scan = Scan(intrinsics=sequence.camera)
for colour, depth in sequence:
    scan.add(colour, depth)
result = scan.result()
print(result.summary())

last = np.vstack([colour, colourise(np.where(depth > 0, -depth.astype(float), np.nan))])
inputs = np.array(Image.fromarray(last).resize((400, 600)))
Image.fromarray(np.hstack([inputs, result.picture()])).save(sys.argv[1], quality=80)
