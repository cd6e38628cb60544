"""Small pieces of the sentences that users read."""


def counted(count: int, noun: str = "job") -> str:
    """`1 job`, `2,000 jobs`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
