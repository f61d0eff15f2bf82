"""The first run: a broker, a worker and traffic, started and stopped together."""
