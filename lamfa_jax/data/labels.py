"""What a file's labels mean: accepted, rejected, or not labelled."""

import contextlib
import functools
from collections.abc import Mapping

from lamfa_jax.data.reading import LineError, Reading

ACCEPTED = {"1", "true", "yes", "accept", "accepted", "valid", "normal"}
REJECTED = {"0", "-1", "false", "no", "reject", "rejected", "invalid", "abnormal", "anomaly"}
NEEDS_LABELS = (
    "an acceptor trains on `sequence:label` lines, on an Abbadingo file, "
    "or on a table or JSON with a --label_column"
)


@functools.lru_cache
def plain_label(label: str) -> str:
    """One spelling for True and true, and for 1 and 1.0. No label is the empty one."""
    text = label.strip().casefold()
    with contextlib.suppress(ValueError):
        text = str(float(text)).removesuffix(".0")
    return "" if text == "nan" else text


def meanings(first_lines: Mapping[str, int], reading: Reading) -> dict[str, bool | None]:
    """Whether each plain label accepts; None stands for "not labelled"."""
    wanted = None if reading.accept_label is None else plain_label(reading.accept_label)
    # -1 rejects beside 1 alone. Beside both 1 and 0, it is Abbadingo's "not labelled".
    abbadingo = reading.format == "abbadingo"
    unlabelled = {"", "-1"} if abbadingo or {"0", "1"} <= set(first_lines) else {""}
    for label, line in first_lines.items():
        if wanted is None and label not in ACCEPTED | REJECTED | unlabelled:
            raise LineError(
                line,
                f"the {'FlexFringe class' if abbadingo else 'label'} {label[:60]!r} is not 1, 0, "
                "true, false or the like; name the one that accepts with --accept_label, or "
                "ignore the labels with --label_column=",
            )
    accepted = ACCEPTED if wanted is None else {wanted}
    return {x: None if x in unlabelled - accepted else x in accepted for x in first_lines}
