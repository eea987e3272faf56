"""Pictures of a battle: terrain, units with their life and shields, and shots."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from covey.envs.battle.data import SIDE
from covey.envs.battle.game.clock import LOOPS_A_STEP
from covey.envs.battle.game.roster import Roster
from covey.envs.battle.game.units import NOBODY, Units

OVERSAMPLING = 2  # Pillow doesn't smooth edges, so draw large and shrink
SCALE = 18 * OVERSAMPLING  # pixels across a cell
NOTHING, GROUND, CLIFF = (38, 42, 52), (228, 224, 212), (150, 132, 108)
ALLY, ENEMY = (40, 105, 215), (210, 60, 50)
LIFE, SHIELDS, EMPTY, WHITE = (50, 175, 70), (70, 190, 235), (60, 60, 60), (255, 255, 255)
INITIALS = {"marauder": "D", "medivac": "+", "zergling": "z", "spine_crawler": "SC"}


def draw(roster: Roster, units: Units, caption: str) -> np.ndarray:
    terrain = roster.terrain
    cells = np.array([NOTHING, CLIFF, GROUND], np.uint8)[1 * terrain.ground + terrain.walkable]
    image = Image.fromarray(cells.swapaxes(0, 1)[::-1].repeat(SCALE, 0).repeat(SCALE, 1))
    pen = ImageDraw.Draw(image, "RGBA")
    centres = np.stack([units.x, SIDE - units.y], -1) * SCALE
    radii = roster.radius[:, 0] * SCALE
    colours = [ALLY if ally else ENEMY for ally in roster.is_ally[:, 0]]

    for i in np.flatnonzero(~units.alive):
        pen.ellipse(_box(centres[i], 0.6 * radii[i]), (*colours[i], 45))
    for i in np.flatnonzero(units.landed < LOOPS_A_STEP):
        if roster.blast[i]:
            pen.ellipse(_box(centres[i], roster.blast[i, 0] * SCALE), (120, 200, 40, 70))
        else:
            pen.line([*centres[i], *centres[units.victim[i]]], (*colours[i], 170), 3)
    for i in np.flatnonzero(roster.heals[:, 0] & (units.target != NOBODY)):
        pen.line([*centres[i], *centres[units.target[i]]], (*LIFE, 170), 5)
    living = sorted(np.flatnonzero(units.alive), key=lambda i: not roster.walks[i])
    for i in living:
        pen.ellipse(_box(centres[i], radii[i]), (*colours[i], 225), WHITE, 1)
        initial = INITIALS.get(roster.names[i], roster.names[i][0].upper())
        pen.text(tuple(centres[i]), initial, WHITE, ImageFont.load_default(max(radii[i], 16)), "mm")
    for i in living:
        left, top, right, _ = _box(centres[i], radii[i])
        bars = [
            (units.life[i], roster.life[i, 0], LIFE),
            (units.shields[i], roster.shields[i, 0], SHIELDS),
        ]
        for row, (now, most, colour) in enumerate(bars):
            if most:
                y = top - 6 * row
                pen.rectangle((left, y - 5, right, y), EMPTY)
                pen.rectangle((left, y - 5, left + (right - left) * now / most, y), colour)

    allies, enemies = units.alive[: roster.allies].sum(), units.alive[roster.allies :].sum()
    font = ImageFont.load_default(14 * OVERSAMPLING)
    alive = f"allies (blue) {allies}/{roster.allies}, enemies (red) {enemies}/{roster.enemies}"
    pen.text((20, 16), alive, WHITE, font, "la")
    pen.text((image.width - 20, 16), caption, WHITE, font, "ra")
    return np.array(image.reduce(OVERSAMPLING))


def _box(centre: np.ndarray, radius: float) -> tuple[float, ...]:
    return (*(centre - radius), *(centre + radius))
