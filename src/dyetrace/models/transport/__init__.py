"""Getting a reply over HTTP: retries, rate limits, outages and proxies."""
