import tests  # noqa: F401  (switches off the telemetry of every runtime)
