"""IQL, VDN, QMIX and QPLEX, which differ in the mixer, and PQN."""
