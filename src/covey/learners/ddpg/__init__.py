"""DDPG, MADDPG and MATD3, which differ in their critics, and their soft kin ISAC and MASAC."""
