"""IQL, VDN and QMIX, which differ in the mixer."""
