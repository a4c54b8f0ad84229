"""A pytest plugin that gives the tests' small graphs short rows, long rows, chunks and pieces."""

from zoo.ops.kernels.gpu import rows, segments

rows.choose_short_limit = lambda _: 5
rows.CHUNK_SIZE = 8
rows.MIN_CHUNKED_EDGES = 0
segments.MIN_PIECE_ROWS = 4
