"""A request becomes an answer: providers, pacing, retries, cache and cost."""
