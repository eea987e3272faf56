"""Fights worked by hand. A step is 8 loops, and a second is 16."""

import numpy as np
import pytest
from arena import ATTACK, EAST, NORTH, STOP, Arena, duel, post, squads

from covey.envs.battle.data import MAPS


def test_a_marine_kills_45_life_with_8_shots_in_13_steps():
    # The first shot lands on loop 2, and the eighth 7 x 13.77 loops later, on loop 99.
    arena = duel("marine", 4, life=45)
    assert arena.step(STOP, times=2).life[1] == 45  # allies never fire unless ordered to
    assert arena.step(ATTACK).life[1] == 39
    assert arena.step(ATTACK, times=11).life[1] == 3
    assert not arena.shown.last
    assert arena.step(ATTACK).life[1] == 0
    assert arena.shown.metrics["win_rate"] == 1
    assert not arena.shown.present.any()
    assert arena.shown.reward[0] == pytest.approx((3 + 10 + 200) * 20 / 255)


def test_shields_take_no_armour_spill_over_and_return_after_ten_seconds():
    # 14 a hit, every 23 loops. The second hit finds 6 shields, and 8 less 1 comes off life.
    arena = duel("stalker", 4, life=80, shields=20, armour=1, attributes=["armoured"])
    seen = [(u.shields[1], u.life[1]) for u in (arena.step(ATTACK, times=n) for n in (1, 3, 3))]
    assert seen == [(6, 80), (0, 73), (0, 60)]
    assert arena.step(STOP, times=19).shields[1] == 0
    before = arena.step(STOP).shields[1]
    assert arena.step(STOP, times=4).shields[1] == before + 4
    assert arena.shown.reward[0] == pytest.approx(1 * 20 / 310)  # SMAC pays for regeneration


def test_a_zealot_strikes_twice_and_armour_counts_for_each_but_leaves_half_a_point():
    assert duel("zealot", 1.05, armour=1).step(ATTACK).life[1] == 1000 - 14
    assert duel("zealot", 1.05, armour=50).step(ATTACK).life[1] == 1000 - 1


def test_a_missile_takes_time_and_a_move_cancels_a_wind_up():
    slow = post()["weapon"] | {"damage": 10, "wind_up": 0.7, "range": 6, "missile_speed": 4}
    units = {"post": post(), "gun": post(speed=1, weapon=slow)}
    battle = {"allies": squads(("gun", 16, 20)), "enemies": squads(("post", 16, 15))}
    arena = Arena(battle | {"units": units})
    start = arena.state
    # It leaves on loop 13, and crosses a gap of 4 in 16 more.
    assert [arena.step(ATTACK).life[1] for _ in range(4)] == [1000, 1000, 1000, 990]
    arena.state = start
    arena.step(ATTACK)
    assert arena.step(NORTH).cooldown[0] == 0
    assert arena.step(STOP, times=4).life[1] == 1000


def test_a_colossus_sweeps_across_its_line_of_fire():
    posts = squads(("post", 16, 15), ("post", 17.5, 15), ("post", 13.5, 15), ("post", 16, 13.8))
    battle = {"allies": squads(("colossus", 16, 20)), "enemies": posts, "units": {"post": post()}}
    assert Arena(battle).step(ATTACK).life[1:].tolist() == [960, 960, 1000, 1000]


def test_a_baneling_bursts_on_enemies_within_its_circle_and_also_when_killed():
    gun = post(weapon=post()["weapon"] | {"damage": 99, "range": 5})
    units = {"post": post(), "light": post(attributes=["light"]), "gun": gun}
    allies = squads(("baneling", 16, 20), ("zergling", 17, 20))
    enemies = squads(("post", 16, 19), ("light", 13.5, 20), ("light", 16, 23))
    after = Arena({"allies": allies, "enemies": enemies, "units": units}).step(ATTACK, STOP)
    assert after.life == pytest.approx([0, 35, 980, 965, 1000], abs=0.6)
    shot = Arena({"allies": allies[:1], "enemies": squads(("gun", 16, 22)), "units": units})
    assert shot.step(STOP).life.tolist() == [0, 980]


def test_a_medivac_heals_nine_a_second_while_its_energy_lasts():
    allies = squads(("marine", 16, 20), ("medivac", 18, 20))
    enemies = squads(("post", 5, 5), ("post", 7, 5))
    arena = Arena({"allies": allies, "enemies": enemies, "units": {"post": post()}})
    assert arena.shown.masks["agent"][1, ATTACK:].tolist() == [True, False]  # not itself
    arena.set(life=[10, 150, 1000, 1000])
    after = arena.step(STOP, ATTACK, times=2)
    assert after.life[0] == pytest.approx(19)
    assert after.energy[1] == pytest.approx(50 - 9 * 0.33 + 0.5625, abs=1e-3)
    arena.set(energy=[0, 0, 0, 0])
    assert arena.step(STOP, ATTACK, times=2).life[0] == pytest.approx(19 + 0.5625 / 0.33, abs=0.15)
    arena.set(life=[0, 150, 1000, 1000])
    arena.step(0, STOP)
    assert arena.shown.last  # a side with only its medivac is beaten
    assert arena.shown.metrics["win_rate"] == 0


def test_units_walk_at_game_speed_and_stop_at_the_edge():
    arena = duel("marine", 10)
    assert arena.step(EAST, times=2).x[0] == pytest.approx(16 + 2.25, abs=1e-3)
    assert arena.step(EAST, times=20).x[0] == 30 - 0.375
    assert arena.shown.masks["agent"][0, 2:6].tolist() == [True, True, False, True]


def test_the_script_takes_a_threat_before_a_nearer_unit():
    allies = squads(("marine", 16, 17), ("marine", 16, 20))
    gun = post(weapon=post()["weapon"] | {"range": 5})
    arena = Arena({"allies": allies, "enemies": squads(("gun", 16, 15)), "units": {"gun": gun}})
    assert arena.step(STOP, STOP).target[2] == 0
    assert arena.step(STOP, ATTACK).target[2] == 1
    assert arena.step(STOP, STOP, times=4).target[2] == 1  # a merely nearer one doesn't displace it


def test_one_who_aims_at_a_unit_is_more_of_a_threat_to_it_than_one_who_shoots_another():
    gun = post(weapon=post()["weapon"] | {"range": 5})
    allies = squads(("marine", 16, 17), ("marine", 16, 20))
    enemies = squads(("gun", 16, 15), ("post", 18, 16))
    arena = Arena({"allies": allies, "enemies": enemies, "units": {"gun": gun, "post": post()}})
    assert arena.step(ATTACK + 1, STOP, times=2).target[2] == 0
    assert arena.step(ATTACK + 1, ATTACK).target[2] == 1


def test_an_idle_colossus_fires_unordered_but_not_while_it_obeys_a_move():
    arena = duel("colossus", 5)
    start = arena.state
    assert arena.step(STOP).life[1] == 960
    arena.state = start
    assert arena.step(EAST).life[1] == 1000


def test_a_colossus_walks_up_the_cliff_and_zerglings_go_round_by_a_ramp():
    battle = MAPS["2c_vs_64zg"].model_dump()
    battle |= {"allies": squads(("colossus", 16, 11)), "enemies": squads(("zergling", 16, 6))}
    arena, path = Arena(battle), []
    arena.set(life=[1, 0])
    assert arena.step(NORTH, times=6).y[0] == pytest.approx(11 + 6 * 1.125, abs=0.01)
    arena.set(life=[200, 35], cooldown=[1000, 0])
    while arena.units.shields[0] == 150 and len(path) < 40:
        units = arena.step(STOP)
        path.append((units.x[1], units.y[1]))
    assert arena.units.shields[0] < 150
    assert arena.env.field.terrain.walkable[*np.int32(path).T].all()
    assert max(abs(x - 16) for x, _ in path) > 9


def test_each_of_a_steps_four_pushes_undoes_two_fifths_of_an_overlap():
    allies = squads(("marine", 16, 20), ("marine", 18, 20))
    arena = Arena({"allies": allies, "enemies": squads(("post", 5, 5)), "units": {"post": post()}})
    arena.set(x=[16, 16.25, 5])
    room = 0.918 * 0.75  # a marine is 0.75 across
    half = (room - (room - 0.25) * 0.6**4) / 2
    assert arena.step(STOP, STOP).x[:2] == pytest.approx([16.125 - half, 16.125 + half], 1e-4)


def test_a_unit_goes_round_an_ally_that_is_firing_and_does_not_move_it():
    allies = squads(("marine", 14, 20), ("marine", 16, 20))
    arena = Arena(
        {"allies": allies, "enemies": squads(("post", 16, 16)), "units": {"post": post()}}
    )
    after = arena.step(EAST, ATTACK, times=4)
    assert (after.x[1], after.y[1]) == pytest.approx((16, 20), abs=0.03)
    assert after.x[0] > 17.5
    assert 20 - after.y[0] == pytest.approx(0.75, abs=0.15)  # to the right, by both their radii


def test_in_a_crowd_units_stay_on_the_ground_and_apart_and_the_dead_stay_dead():
    arena, random = Arena(MAPS["corridor"]), np.random.default_rng(0)
    terrain, typical_gaps = arena.env.field.terrain, []
    while not arena.shown.last:
        before, masks = arena.units, np.asarray(arena.shown.masks["agent"])
        units = arena.step(*(masks * random.random(masks.shape)).argmax(1))
        assert not (units.alive & ~before.alive).any()
        places = np.stack([units.x, units.y], -1)[units.alive]
        assert terrain.walkable[*places.astype(int).T].all()
        gaps = np.linalg.norm(places[:, None] - places, axis=-1) + np.eye(len(places))
        typical_gaps.append(np.median(gaps.min(1)))
    # A zergling is 0.75 across. How hard the worst moment squeezes depends on rounding.
    assert np.mean(typical_gaps) > 0.5
    assert min(typical_gaps) > 0.25
    assert not arena.units.alive[:6].any()
