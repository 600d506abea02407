"""Pictures of grids that need more letters than the alphabet has."""


def letter(row, column):
    return chr(0x4E00 + 100 * row + column)


def picture(rows, columns):
    return "\n\n".join(
        "  ".join(letter(row, column) for column in range(columns)) for row in range(rows)
    )


def edges(rows, columns):
    """Lists the edges between neighbours in those ranges, as pairs of (row, column)."""
    return [
        ((row, column), (row + down, column + right))
        for row in rows
        for column in columns
        for down, right in ((0, 1), (1, 0))
        if row + down in rows and column + right in columns
    ]


def name(*nodes):
    return "".join(letter(*node) for node in nodes)
