"""From a request to a finished run: plan, collect, learn, evaluate and save."""
