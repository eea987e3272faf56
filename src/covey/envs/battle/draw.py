"""Pictures of a battle, framed on the fight: units with their life and shields, and shots."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from covey.envs.battle.data import SIDE
from covey.envs.battle.game.clock import LOOPS_PER_STEP
from covey.envs.battle.game.roster import Field
from covey.envs.battle.game.units import NOBODY, Units

OVERSAMPLING = 2  # Pillow doesn't smooth edges, so draw this much larger and shrink
WIDTH, HEIGHT = 720 * OVERSAMPLING, 540 * OVERSAMPLING
BAND = 34 * OVERSAMPLING  # the height of the text at the top and at the bottom
VIEW = np.array([WIDTH, HEIGHT - 2 * BAND])
PADDING, CLOSEST = 1.6, 9.0  # in cells: round the units, and the least height that is shown
FADING = 12 * LOOPS_PER_STEP  # for how many loops the view still includes a dead unit
BACKGROUND, GROUND, CHECK, CLIFF = (38, 42, 52), (232, 228, 217), (224, 220, 208), (150, 132, 108)
ALLY, ENEMY, GREY = (40, 105, 215), (210, 60, 50), (125, 130, 140)
LIFE, SHIELDS, EMPTY, WHITE = (50, 175, 70), (70, 190, 235), (60, 60, 60), (255, 255, 255)
SPARK = (255, 200, 40)
CORNERS = (32, 4, 6, 3, 5)  # of each kind's shape, from the smallest kind up
LETTERS = {"marauder": "D", "medivac": "+", "spine_crawler": "C"}
Colour = tuple[int, ...]


def _camera(units: Units, places: np.ndarray) -> tuple[np.ndarray, float]:
    """The view's centre, and its pixels for each cell.

    It shows all living units, and lets go of the dead slowly so that it never jumps.
    """
    living = places[units.alive] if units.alive.any() else places
    inside = places.clip(living.min(0), living.max(0))
    held = inside + (places - inside) * (1 - units.unhurt[:, None] / FADING).clip(0)
    low, high = held.min(0) - PADDING, held.max(0) + PADDING
    return (low + high) / 2, min(*(VIEW / (high - low)), VIEW[1] / CLOSEST)


def places_in_picture(units: Units) -> np.ndarray:
    places = np.stack([units.x, units.y], -1)
    centre, scale = _camera(units, places)
    return 0.5 + (places - centre) * (scale / WIDTH, -scale / HEIGHT)


def draw(field: Field, units: Units, caption: str, numbers: Sequence[int]) -> np.ndarray:
    """`numbers` has each unit's number within its army."""
    picture, everyone = Picture(field, units), range(field.size)
    living = [i for i in everyone if units.alive[i]]
    living.sort(key=lambda i: picture.kinds[i].moves_by != "walking")
    for i in everyone:
        if not units.alive[i]:
            picture.remains(i)
    for i in living:
        picture.body(i)
    for i in everyone:
        picture.action(i)
    for i in living:
        picture.bars(i)
        picture.number(i, numbers[i])
    picture.bands(caption)
    return np.array(picture.image.reduce(OVERSAMPLING))


class Picture:
    def __init__(self, field: Field, units: Units) -> None:
        places = np.stack([units.x, units.y], -1)
        centre, scale = _camera(units, places)
        self.field, self.units, self.scale = field, units, scale
        self.image = _ground(field, centre, scale)
        self.pen = ImageDraw.Draw(self.image, "RGBA")
        self.kinds = [field.kinds[kind] for kind in units.kind]
        self.centres = (places - centre) * (scale, -scale) + (WIDTH / 2, HEIGHT / 2)
        self.radii = [kind.radius * scale for kind in self.kinds]
        self.colours = [ALLY] * field.allies + [ENEMY] * field.enemies

    def remains(self, i: int) -> None:
        left, top, right, bottom = _box(self.centres[i], 0.45 * self.radii[i])
        for stroke in (left, top, right, bottom), (left, bottom, right, top):
            self.pen.line(stroke, (*self.colours[i], 70), 3 * OVERSAMPLING)

    def body(self, i: int) -> None:
        self._token(int(self.units.kind[i]), self.centres[i], self.radii[i], self.colours[i])

    def action(self, i: int) -> None:
        """Draw a unit's healing, or its attack if that is in flight or has just landed."""
        units, weapon, here = self.units, self.kinds[i].weapon, self.centres[i]
        if not weapon:
            if units.target[i] != NOBODY:
                self._beam(i, int(units.target[i]), LIFE, LIFE)
        elif weapon.blast and units.landed[i] < LOOPS_PER_STEP:
            self.pen.ellipse(_box(here, weapon.blast * self.scale), (120, 200, 40, 90))
        elif units.landed[i] < LOOPS_PER_STEP:
            self._beam(i, int(units.victim[i]), self.colours[i], SPARK)

    def bars(self, i: int) -> None:
        kind, thick = self.kinds[i], max(0.12 * self.scale, 3 * OVERSAMPLING)
        left, bottom, right, _ = _box(self.centres[i], self.radii[i])
        for now, most, colour in (
            (self.units.life[i], kind.life, LIFE),
            (self.units.shields[i], kind.shields, SHIELDS),
        ):
            if most:
                end = left + (right - left) * now / most
                self.pen.rectangle((left, bottom - thick, right, bottom), EMPTY)
                self.pen.rectangle((left, bottom - thick, end, bottom), colour)
                bottom -= thick

    def number(self, i: int, number: int) -> None:
        """Write a unit's number at its lower right."""
        font = ImageFont.load_default(np.clip(0.6 * self.radii[i], 12 * OVERSAMPLING, BAND / 2))
        place = tuple(self.centres[i] + 0.7 * self.radii[i])
        self.pen.text(place, str(number), BACKGROUND, font, "mm", stroke_width=3, stroke_fill=WHITE)

    def bands(self, caption: str) -> None:
        """Draw the count of living units at the top, and a legend of the kinds at the bottom."""
        pen, font, gap = self.pen, ImageFont.load_default(BAND // 2), BAND / 2
        for top in 0, HEIGHT - BAND:
            pen.rectangle((0, top, WIDTH, top + BAND), BACKGROUND)
        allies, enemies = np.split(self.units.alive, [self.field.allies])
        x = gap
        for side, alive, colour in ("allies", allies, ALLY), ("enemies", enemies, ENEMY):
            pen.ellipse(_box(np.array([x + gap / 2, gap]), gap / 2), colour)
            text = f"{side} {alive.sum()}/{len(alive)}"
            pen.text((x + 1.4 * gap, gap), text, WHITE, font, "lm")
            x += 3 * gap + pen.textlength(text, font)
        pen.text((WIDTH - gap, gap), caption, WHITE, font, "rm")
        x = gap
        for kind in np.unique(self.units.kind):
            self._token(kind, np.array([x + gap / 2, HEIGHT - gap]), 0.7 * gap, GREY)
            text = self.field.names[kind].replace("_", " ").replace("\n", " ")
            pen.text((x + 1.6 * gap, HEIGHT - gap), text, WHITE, font, "lm")
            x += 3 * gap + pen.textlength(text, font)

    def _token(self, kind: int, centre: np.ndarray, radius: float, colour: Colour) -> None:
        by_size = np.argsort([each.radius for each in self.field.kinds], kind="stable").tolist()
        corners, name = CORNERS[by_size.index(kind) % len(CORNERS)], self.field.names[kind]
        angles = 2 * np.pi * (np.arange(corners) + 0.5) / corners
        out = radius * 0.95 / np.cos(np.pi / corners) ** 0.5
        outline = centre + out * np.stack([np.sin(angles), np.cos(angles)], -1)
        alpha = 255 if self.field.kinds[kind].moves_by == "walking" else 140  # others are overhead
        self.pen.polygon(outline.ravel().tolist(), (*colour, alpha), WHITE, OVERSAMPLING)
        font = ImageFont.load_default(max(round(radius * 1.1), 1))
        self.pen.text(tuple(centre), LETTERS.get(name, name[:1].upper()), WHITE, font, "mm")

    def _beam(self, i: int, j: int, colour: Colour, tip: Colour) -> None:
        way = self.centres[j] - self.centres[i]
        way /= np.linalg.norm(way) + 1e-6
        start = self.centres[i] + 0.8 * self.radii[i] * way
        end = self.centres[j] - 0.7 * self.radii[j] * way
        self.pen.line([*start, *end], (*colour, 200), 2 * OVERSAMPLING)
        radius = max(0.12 * self.scale, 3 * OVERSAMPLING)
        self.pen.ellipse(_box(end, radius), tip, colour, OVERSAMPLING)


def _ground(field: Field, centre: np.ndarray, scale: float) -> Image.Image:
    """Draw the terrain, chequered so that the view can be seen to move."""
    terrain, cells = field.terrain, np.indices((SIDE, SIDE))
    shade = terrain.ground + terrain.walkable * (1 + (cells // 2).sum(0) % 2)
    colours = np.array([BACKGROUND, CLIFF, GROUND, CHECK], np.uint8)[shade]
    x, y = centre - np.array([WIDTH, -HEIGHT]) / 2 / scale
    cell_of_pixel = 1 / scale, 0, x, 0, -1 / scale, y
    return Image.fromarray(colours.swapaxes(0, 1)).transform(
        (WIDTH, HEIGHT), Image.Transform.AFFINE, cell_of_pixel, fillcolor=BACKGROUND
    )


def _box(centre: np.ndarray, radius: float) -> tuple[float, ...]:
    return (*(centre - radius), *(centre + radius))
