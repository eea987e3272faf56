"""What trained runs show: statistics, cross-play, ratings and reports."""
