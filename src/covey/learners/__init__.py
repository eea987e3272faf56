"""Three learners serve every algorithm. None of them imports an environment."""
