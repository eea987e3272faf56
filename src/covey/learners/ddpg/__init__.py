"""DDPG, MADDPG and MATD3, which differ in what the critics read and in how many there are."""
