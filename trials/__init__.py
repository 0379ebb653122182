"""What `scripts/live` runs: one trial for each assumption that a script can try.

To add one, write a function under `@trial` in `trials/topics/`, and put its name in the last column of the
assumption's row in docs/assumptions.md.
"""

from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
