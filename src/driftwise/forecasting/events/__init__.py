"""Events: large moves that the jump test finds, and the news that users bring."""
