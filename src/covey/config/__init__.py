"""From what a user asks for to a plan: settings, presets and teams."""
