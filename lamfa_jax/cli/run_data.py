"""`lamfa run --data` with no network."""

from typing import Any

from absl import flags

from lamfa_jax.cli import data_report, output
from lamfa_jax.cli.reading_flags import READING
from lamfa_jax.data.sequences import read_sequences
from lamfa_jax.results.data_result import HELD_OUT_FILE, DataResult

_LIMITS = ("seed", "time_limit", "max_states")
_FLAGS = {"data", "keep_empty", "out_dir", "checkpoint_dir", "flagfile", *_LIMITS, *READING.names}


def suits(values: flags.FlagValues) -> bool:
    """Whether there is a file, and no flag that is about a network."""
    given = {name for name in values if values[name].present}
    return values.data is not None and given <= _FLAGS


def run(values: flags.FlagValues) -> int:
    from lamfa_jax.learners.passive.api import extract_from_data  # It imports SciPy.

    names = [*DataResult.file_names(), HELD_OUT_FILE, output.FLAGS_FILE]
    output.check_out_dir(values, names, DataResult.INDEX)
    sequences = read_sequences(values.data, READING.build(values))
    sequences = sequences if values.keep_empty else sequences.without_empty()
    output.announce(data_report.reading_rows(sequences), sequences.warnings)
    limits: dict[str, Any] = {name: values[name].value for name in _LIMITS if values[name].present}
    result = extract_from_data(sequences, **limits)
    given = output.recorded(values, leaving_out=set(values) - _FLAGS)
    output.deliver(
        output.Outcome(result, (), {}), values, given | {"max_states": result.settings.max_states}
    )
    return 0
