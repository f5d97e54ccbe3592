"""Speed, memory and coverage, beside other engines. Run each as `python -m benchmarks.NAME`."""
