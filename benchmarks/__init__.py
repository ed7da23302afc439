"""Times every public function, model and command. Run `python -m benchmarks --help` in a clone."""
