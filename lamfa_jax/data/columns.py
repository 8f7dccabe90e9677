"""Finds the columns of a table, or the keys of JSON objects, that a reading names."""

from lamfa_jax.data.reading import (
    ACTIVITY,
    CASE,
    LABEL,
    TIMESTAMP,
    LineError,
    Reading,
    Table,
    folded,
)

_COLUMNS = ("column", "group_by", "label_column", "order_by", "lifecycle_column")
_SHOWN = 12


def with_columns(reading: Reading, earlier: Reading, table: Table) -> Reading:
    """The reading with each column spelled as in the file, and the omitted ones filled in."""
    flags = vars(reading).copy()
    present = {folded(name) for name in table.names if name}
    if present & {folded(earlier.column or ""), folded(earlier.group_by or "")}:
        # The file is of the earlier kind, though it need not have that one's labels or times.
        for field in (*_COLUMNS, "accept_label", "day_first"):
            value = getattr(earlier, field)
            lacking = field in _COLUMNS[2:] and folded(value or "none") not in {*present, "none"}
            flags[field] = value if flags[field] is None and not lacking else flags[field]
    if present >= {CASE, ACTIVITY}:
        usual = {"column": ACTIVITY, "group_by": CASE}
        usual["order_by"] = TIMESTAMP if TIMESTAMP in present else "none"
        flags |= {field: name for field, name in usual.items() if flags[field] is None}
    for field in _COLUMNS[3:]:
        if flags[field] not in (None, "", "none") and not flags["group_by"]:
            raise LineError(table.line, f"--{field} does not apply: it needs --group_by")
    for field in _COLUMNS:
        if flags[field] and (field, flags[field]) != ("order_by", "none"):
            if not table.names:
                raise LineError(table.line, f"--{field} does not apply: this file has no columns")
            flags[field] = _find(table, flags[field])
    taken = {flags[field] for field in _COLUMNS}
    if flags["label_column"] is None and LABEL in present and _find(table, LABEL) not in taken:
        flags["label_column"] = _find(table, LABEL)
    if table.names and not flags["column"]:
        others = [n for n in table.names if folded(n) not in ("", LABEL) and n not in taken]
        if len(others) != 1:
            cause = f"name the column to read with --column: {_choices(table)}"
            raise LineError(table.line, f"{cause}; if each line is a sequence, give --format=lines")
        flags["column"] = others[0]
    if flags["column"] and flags["column"] == flags["group_by"]:
        raise LineError(table.line, f"--column and --group_by both name {flags['column']!r}")
    return Reading(**flags)


def _find(table: Table, wanted: str) -> str:
    found = [name for name in table.names if name == wanted]
    found = found or [name for name in table.names if folded(name) == folded(wanted)]
    if not found:
        raise LineError(table.line, f"no column is named {wanted!r}; {_choices(table)}")
    if len(found) > 1:
        raise LineError(table.line, f"{len(found)} columns are named {wanted!r}; rename some")
    return found[0]


def _choices(table: Table) -> str:
    shown = ", ".join(repr(name[:40]) for name in table.names[:_SHOWN])
    more = f" and {len(table.names) - _SHOWN} more" * (len(table.names) > _SHOWN)
    doubt = " (with no header, or --noheader, columns are numbered)" * bool(table.delimiter)
    return f"there are {shown}{more}{doubt}"
