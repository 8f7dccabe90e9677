"""The main job and the benchmarks."""
