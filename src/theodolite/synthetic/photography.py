"""Camera effects: exposure, colour shifts, blur, noise and compression."""

import cv2
import numpy as np


def develop(light: np.ndarray, *, grey: float = 0.2, metered: float | None = None) -> np.ndarray:
    """Expose and tone-map (H, W, 3) linear light to a uint8 RGB picture.

    The brightness `metered` is scaled to `grey`. If it is None, it is measured from the picture.
    """
    brightness = light[::4, ::4].mean(axis=2)
    typical = np.sqrt(np.exp(np.log(brightness + 1e-4).mean()) * (brightness.mean() + 1e-4))
    exposed = light.astype(np.float32) * np.float32(grey / (metered or typical))
    shoulder = 1 - np.exp(-1.3 * np.maximum(exposed, 0))  # Highlights saturate smoothly.
    return cv2.convertScaleAbs(cv2.pow(shoulder, 1 / 2.2), alpha=255)


def degrade(picture: np.ndarray, rng: np.random.Generator, *, strength: float = 1.0) -> np.ndarray:
    """Apply random camera effects to an (H, W, 3) uint8 picture, without moving any pixel.

    `strength` scales the colour changes, and the probability of blur, noise and compression.
    """
    height, width = picture.shape[:2]
    levels = np.linspace(0, 1, 256, dtype=np.float32)[:, None]
    power = np.exp(strength * rng.normal(0, 0.2))
    gains = np.exp(strength * (rng.normal(0, 0.15) + rng.normal(0, 0.05, 3)))
    veil = strength * rng.normal(0, 0.03)
    curves = 255 * (veil + (1 - veil) * gains * levels**power)
    picture = cv2.LUT(picture, curves.clip(0, 255).round().astype(np.uint8)[None])

    grey = cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    saturation = 0.0 if rng.random() < 0.04 * strength else np.exp(strength * rng.normal(0, 0.25))
    picture = cv2.addWeighted(picture, saturation, grey, 1 - saturation, 0)

    focus = rng.random() / strength if strength else 1.0
    if focus < 0.25:
        picture = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.3, 1.3))
    elif focus < 0.32:
        streak = np.zeros((7, 7), np.float32)
        x, y = (int(end) for end in rng.integers(0, 7, 2))
        cv2.line(streak, (x, y), (6 - x, 6 - y), 1.0)
        streak += streak[::-1, ::-1]
        picture = cv2.filter2D(picture, -1, streak / streak.sum())
    elif focus < 0.45:
        amount = rng.uniform(0.3, 1.2)
        picture = cv2.addWeighted(picture, 1 + amount, cv2.blur(picture, (3, 3)), -amount, 0)

    if rng.random() < 0.5 * strength:
        # The mean of two random bytes is close to Gaussian, and ten times as quick to draw.
        first, second = np.frombuffer(rng.bytes(2 * picture.size), np.uint8).reshape(
            2, height, width, 3
        )
        scale = rng.uniform(1, 3) ** 2 / 52
        grain = cv2.addWeighted(first, 0.5, second, 0.5, 0)
        picture = cv2.addWeighted(picture, 1, grain, scale, -127.5 * scale)
    if rng.random() < 0.5 * strength:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 96))]
        decoded = cv2.imdecode(cv2.imencode(".jpg", picture, quality)[1], cv2.IMREAD_COLOR)
        picture = np.asarray(decoded)
    return picture
