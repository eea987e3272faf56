"""`covey reproduce maddpg-paper`: the tables of Lowe et al. 2017, trained anew."""
