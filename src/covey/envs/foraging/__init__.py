"""Level-Based Foraging (Albrecht and Ramamoorthy 2013), with the rules of `lbforaging` 2.0."""
