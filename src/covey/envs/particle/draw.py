"""Pictures of a particle world: bodies by role, goals as rings, and speech as labels."""

from string import ascii_uppercase

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from covey.envs.particle.physics import each
from covey.envs.particle.scenario import Scenario, World

SIZE = 480
OVERSAMPLING = 2  # Pillow doesn't smooth edges, so draw large and shrink
MARGIN = 0.5  # what is shown round the arena. A body beyond it is drawn hollow, at the border.
BORDER = 0.06
MOST_NAMED = 20  # in a larger crowd, names would hide the agents
Box = tuple[float, float, float, float]
INK, FAINT, PAPER = (0.15, 0.15, 0.18), (0.85, 0.85, 0.87), (1.0, 1.0, 1.0)


def draw(scenario: Scenario, world: World, discrete_speech: bool) -> np.ndarray:
    roles, kinds = scenario.agents(), scenario.landmarks()
    names = [f"{agents.role}_{i}" for agents in roles for i in range(agents.count)]
    sizes, colours = each(roles, "size"), each(roles, "colour")
    landmark_sizes, landmark_colours = each(kinds, "size"), each(kinds, "colour")
    landmarks, speech = np.asarray(world.landmarks), np.asarray(world.speech)
    if not each(roles, "moves").any():  # only what they say matters
        landmark_sizes, sizes = landmark_sizes[:0], 3 * sizes

    places, reach = _shown_places(scenario, world)
    canvas, is_out = _Canvas(reach), abs(places).max(-1) > reach - BORDER
    places = places.clip(BORDER - reach, reach - BORDER)
    canvas.square(scenario.arena, INK if scenario.walls else FAINT)
    for i in np.argsort(-landmark_sizes):
        canvas.disc(landmarks[i], landmark_sizes[i], landmark_colours[i])
    for name, goal in scenario.targets(world).items():
        canvas.line(places[names.index(name)], landmarks[goal], landmark_colours[goal])
        canvas.ring(landmarks[goal], landmark_sizes[goal] + 0.05, landmark_colours[goal])
    for place, size, colour, out in zip(places, sizes, colours, is_out, strict=True):
        if out:
            canvas.ring(place, 0.04, colour)
        else:
            canvas.disc(place, size, colour, opacity=0.8)
    canvas.heading(scenario.caption(world), f"step {world.time}/{scenario.max_cycles}")
    for i in np.flatnonzero(speech.any(-1)):
        canvas.bubble(places[i], sizes[i], _speech_text(speech[i], discrete_speech))
    if len(names) <= MOST_NAMED:
        for place, size, name in zip(places, sizes, names, strict=True):
            canvas.label(place, size, name)
    return canvas.pixels()


def places_in_picture(scenario: Scenario, world: World) -> np.ndarray:
    places, reach = _shown_places(scenario, world)
    return 0.5 + places.clip(BORDER - reach, reach - BORDER) * (1, -1) / (2 * reach)


def _shown_places(scenario: Scenario, world: World) -> tuple[np.ndarray, float]:
    """The agents' places, and how far the picture reaches from its middle."""
    places, count = np.asarray(world.position), len(world.position)
    if not each(scenario.agents(), "moves").any():  # places mean nothing, so line the agents up
        places = np.stack([np.linspace(-0.8, 0.8, count), np.zeros(count)], -1)
    return places, scenario.arena + (0.3 if scenario.walls else MARGIN)


def _speech_text(speech: np.ndarray, discrete: bool) -> str:
    if not discrete:
        return " ".join(f"{value:.1f}" for value in speech)
    return f"says {word_name(int(speech.argmax()))}"


def word_name(word: int) -> str:
    return ascii_uppercase[word] if word < len(ascii_uppercase) else str(word)


def _rgba(colour: tuple[float, ...], opacity: float = 1.0) -> tuple[int, ...]:
    return tuple(round(255 * channel) for channel in (*colour, opacity))


def _overlap(a: Box, b: Box) -> bool:
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    return width > 0.5 and height > 0.5


class _Canvas:
    """Draws in world coordinates, which run from -edge to edge with y upwards."""

    def __init__(self, edge: float) -> None:
        self.side = SIZE * OVERSAMPLING
        self.scale = self.side / (2 * edge)
        self.image = Image.new("RGB", (self.side, self.side), "white")
        self.pen = ImageDraw.Draw(self.image, "RGBA")
        self.font = ImageFont.load_default(13 * OVERSAMPLING)
        self.written: list[Box] = []
        self.bodies: list[Box] = []

    def _point(self, place: np.ndarray) -> tuple[float, float]:
        return self.side / 2 + place[0] * self.scale, self.side / 2 - place[1] * self.scale

    def _box(self, place: np.ndarray, radius: float) -> Box:
        (x, y), reach = self._point(place), radius * self.scale
        return x - reach, y - reach, x + reach, y + reach

    def square(self, edge: float, colour: tuple[float, ...]) -> None:
        self.pen.rectangle(self._box(np.zeros(2), edge), outline=_rgba(colour), width=3)

    def disc(
        self, place: np.ndarray, radius: float, colour: tuple[float, ...], opacity: float = 1.0
    ) -> None:
        self.pen.ellipse(self._box(place, radius), _rgba(colour, opacity), _rgba(INK, 0.5), 2)
        self.bodies.append(self._box(place, 0.8 * radius))

    def ring(self, place: np.ndarray, radius: float, colour: tuple[float, ...]) -> None:
        self.pen.ellipse(self._box(place, radius), outline=_rgba(colour), width=5)

    def line(self, start: np.ndarray, end: np.ndarray, colour: tuple[float, ...]) -> None:
        self.pen.line([self._point(start), self._point(end)], _rgba(colour, 0.35), 3)

    def label(self, place: np.ndarray, radius: float, text: str) -> None:
        if box := self._free_box(place, radius, self.font.getlength(text) + 8, 30, downwards=1):
            self._write(box, text, INK)

    def bubble(self, place: np.ndarray, radius: float, text: str) -> None:
        if box := self._free_box(place, radius, self.font.getlength(text) + 24, 40, downwards=-1):
            self.pen.rounded_rectangle(box, 12, _rgba(INK, 0.9))
            self._write(box, text, PAPER)

    def heading(self, left: str, right: str) -> None:
        for text, x, anchor in [(left, 20, "la"), (right, self.side - 20, "ra")]:
            self.pen.text((x, 16), text, _rgba(INK), self.font, anchor)
            self.written.append(self.pen.textbbox((x, 16), text, self.font, anchor))

    def _free_box(
        self, place: np.ndarray, radius: float, width: float, height: float, downwards: int
    ) -> Box | None:
        """Reserve a box beside a body that covers no other text and, if possible, no body."""
        (x, y), gap = self._point(place), radius * self.scale + 4
        up, along = downwards * (gap + height / 2), gap + width / 2
        shifts = [(0, up), (0, -up), (along, 0), (-along, 0)]
        for further in (up + downwards * height, up + 2 * downwards * height):
            shifts += [(0, further), (0, -further)]
        free = []
        for right, down in shifts:
            left = min(max(x + right - width / 2, 0), self.side - width)
            top = y + down - height / 2
            box = left, top, left + width, top + height
            if 0 <= top <= self.side - height and not any(_overlap(box, b) for b in self.written):
                free.append(box)
        clear = [box for box in free[:4] if not any(_overlap(box, body) for body in self.bodies)]
        self.written += (clear or free)[:1]
        return next(iter(clear or free), None)

    def _write(self, box: Box, text: str, colour: tuple[float, ...]) -> None:
        centre = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
        self.pen.text(centre, text, _rgba(colour), self.font, "mm")

    def pixels(self) -> np.ndarray:
        return np.array(self.image.reduce(OVERSAMPLING))
