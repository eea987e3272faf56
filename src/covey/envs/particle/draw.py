"""Pictures of a particle world: bodies by role, goals as rings, and speech as labels."""

from string import ascii_uppercase

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from covey.envs.particle.physics import each
from covey.envs.particle.scenario import Scenario, World

SIZE = 480
OVERSAMPLING = 2  # Pillow doesn't smooth edges, so draw large and shrink
NEAREST_EDGE = 1.3
INK, FAINT, PAPER = (0.15, 0.15, 0.18), (0.85, 0.85, 0.87), (1.0, 1.0, 1.0)


def draw(scenario: Scenario, world: World, discrete_speech: bool) -> np.ndarray:
    roles, kinds = scenario.agents(), scenario.landmarks()
    names = [f"{agents.role}_{i}" for agents in roles for i in range(agents.count)]
    sizes, colours = each(roles, "size"), each(roles, "colour")
    landmark_sizes, landmark_colours = each(kinds, "size"), each(kinds, "colour")
    places, landmarks, speech = map(np.asarray, (world.position, world.landmarks, world.speech))
    if not each(roles, "moves").any():  # places mean nothing, so line the agents up to be read
        places = np.stack([np.linspace(-0.8, 0.8, len(names)), np.zeros(len(names))], -1)
        landmark_sizes, sizes = landmark_sizes[:0], 3 * sizes

    canvas = _Canvas(max(NEAREST_EDGE, float(abs(places).max()) + 0.25))
    canvas.square(INK if scenario.walls else FAINT)
    for i in np.argsort(-landmark_sizes):
        canvas.disc(landmarks[i], landmark_sizes[i], landmark_colours[i])
    for name, goal in scenario.targets(world).items():
        canvas.line(places[names.index(name)], landmarks[goal], landmark_colours[goal])
        canvas.ring(landmarks[goal], landmark_sizes[goal] + 0.05, landmark_colours[goal])
    for place, size, colour in zip(places, sizes, colours, strict=True):
        canvas.disc(place, size, colour, opacity=0.8)
    for i, name in enumerate(names):
        canvas.label(places[i] - (0, sizes[i]), name, "mt")
        if speech[i].any():
            canvas.bubble(places[i] + (0, sizes[i]), _words(speech[i], discrete_speech))
    canvas.heading(scenario.caption(world), f"step {world.time}/{scenario.max_cycles}")
    return canvas.pixels()


def _words(speech: np.ndarray, discrete: bool) -> str:
    if not discrete:
        return " ".join(f"{value:.1f}" for value in speech)
    word = int(speech.argmax())
    return f"says {ascii_uppercase[word] if word < len(ascii_uppercase) else word}"


def _rgba(colour: tuple[float, ...], opacity: float = 1.0) -> tuple[int, ...]:
    return tuple(round(255 * channel) for channel in (*colour, opacity))


class _Canvas:
    """Draws in world coordinates, which run from -edge to edge with y upwards."""

    def __init__(self, edge: float) -> None:
        self.side = SIZE * OVERSAMPLING
        self.scale = self.side / (2 * edge)
        self.image = Image.new("RGB", (self.side, self.side), "white")
        self.pen = ImageDraw.Draw(self.image, "RGBA")
        self.font = ImageFont.load_default(13 * OVERSAMPLING)

    def _point(self, place: np.ndarray) -> tuple[float, float]:
        return self.side / 2 + place[0] * self.scale, self.side / 2 - place[1] * self.scale

    def _box(self, place: np.ndarray, radius: float) -> tuple[float, ...]:
        (x, y), reach = self._point(place), radius * self.scale
        return x - reach, y - reach, x + reach, y + reach

    def square(self, colour: tuple[float, ...]) -> None:
        self.pen.rectangle(self._box(np.zeros(2), 1), outline=_rgba(colour), width=3)

    def disc(
        self, place: np.ndarray, radius: float, colour: tuple[float, ...], opacity: float = 1.0
    ) -> None:
        self.pen.ellipse(self._box(place, radius), _rgba(colour, opacity), _rgba(INK, 0.5), 2)

    def ring(self, place: np.ndarray, radius: float, colour: tuple[float, ...]) -> None:
        self.pen.ellipse(self._box(place, radius), outline=_rgba(colour), width=5)

    def line(self, start: np.ndarray, end: np.ndarray, colour: tuple[float, ...]) -> None:
        self.pen.line([self._point(start), self._point(end)], _rgba(colour, 0.35), 3)

    def label(self, place: np.ndarray, text: str, anchor: str) -> None:
        x, y = self._point(place)
        self.pen.text((x, y + 6), text, _rgba(INK), self.font, anchor)

    def bubble(self, place: np.ndarray, text: str) -> None:
        x, y = self._point(place)
        half = self.font.getlength(text) / 2 + 12
        x = min(max(x, half), self.side - half)
        self.pen.rounded_rectangle((x - half, y - 50, x + half, y - 10), 12, _rgba(INK, 0.9))
        self.pen.text((x, y - 30), text, _rgba(PAPER), self.font, "mm")

    def heading(self, left: str, right: str) -> None:
        self.pen.text((20, 16), left, _rgba(INK), self.font, "la")
        self.pen.text((self.side - 20, 16), right, _rgba(INK), self.font, "ra")

    def pixels(self) -> np.ndarray:
        return np.array(self.image.reduce(OVERSAMPLING))
