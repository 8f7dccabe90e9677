"""Names that report/ still imports."""

from lamfa_jax.results.result import LStarResult

detail_rows = LStarResult.detail_rows
fault_heading = LStarResult.fault_heading
