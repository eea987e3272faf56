"""IPPO and MAPPO, which differ in what the critic reads, and HAPPO."""
