"""The flags that say how to read a file of sequences, in every command that reads one."""

from lamfa_jax.cli.flag_groups import Group
from lamfa_jax.data.formats import FORMATS
from lamfa_jax.data.reading import Reading

READING = Group(
    "Reading a file (by default, worked out from the file)",
    Reading,
    {
        "format": f"One of {', '.join(FORMATS)}.",
        "separator": "What stands between symbols: space, tab, any other text, list for cells "
        "such as ['a', 'b'], or none for one symbol a character.",
        "column": "The column or JSON key that holds the sequence, or the event of a log.",
        "group_by": "For a log with one event a row, the column that names each event's sequence.",
        "order_by": "The column that orders a log's events. By default the one that holds times. "
        "none keeps the file's order.",
        "lifecycle_column": "The column that says start or complete, so that each activity counts "
        "once. By default any such column. If empty, every row counts.",
        "day_first": "01/02/2024 is in February; with --noday_first, in January.",
        "label_column": "The column of labels. By default label, if there is one. If empty, "
        "labels are ignored.",
        "accept_label": "The label of the normal sequences. By default 1, true, yes and the like.",
        "delimiter": "What stands between the cells of a CSV file: tab or one character.",
        "header": "A CSV file has a header. With --noheader, its columns are 1, 2 and so on.",
        "encoding": "By default UTF-8, or what a byte-order mark says.",
        "keep_spaces": "Spaces around a line or a cell are symbols too.",
    },
)
