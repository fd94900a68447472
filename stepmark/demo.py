"""The sample data that `stepmark demo` loads."""

from stepmark_services.samples import RUNS, SAMPLES, load_samples

__all__ = ["RUNS", "SAMPLES", "load_samples"]
