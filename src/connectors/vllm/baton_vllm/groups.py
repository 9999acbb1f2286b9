"""Which of a prompt's blocks move, for each of vLLM's cache groups."""

import enum
from dataclasses import dataclass

FULL_ATTENTION = "full attention"
IN_BLOCKS = "in blocks of"


def blocks_for(tokens: int, block_size: int) -> int:
    return -(-tokens // block_size)


class Keeps(enum.Enum):
    ALL = enum.auto()  # a row for every token
    WINDOW = enum.auto()  # the rows of the last `reach` tokens
    CHUNK = enum.auto()  # the rows since the last multiple of `reach`
    STATE = enum.auto()  # one recurrent state, in the last token's block


@dataclass(frozen=True)
class Group:
    keeps: Keeps
    block_size: int
    reach: int = 0

    @property
    def kind(self) -> str:
        """Both sides must have the same. Prefill cannot fill a larger first block of a window."""
        blocks = f"{IN_BLOCKS} {self.block_size}"
        return {
            Keeps.ALL: FULL_ATTENTION,
            Keeps.WINDOW: f"a window of the last {self.reach} tokens {blocks}",
            Keeps.CHUNK: f"chunks of {self.reach} tokens {blocks}",
            Keeps.STATE: "a recurrent state",
        }[self.keeps]

    def first_block(self, tokens: int) -> int:
        """The first block that the next token reads, once `tokens` are cached."""
        match self.keeps:
            case Keeps.ALL:
                return 0
            case Keeps.WINDOW:
                return max(0, tokens - self.reach) // self.block_size
            case Keeps.CHUNK:
                return (tokens - tokens % self.reach) // self.block_size
            case Keeps.STATE:
                return (tokens - 1) // self.block_size

    def rows(self, tokens: int) -> int:
        """What the library counts as the tokens of that transfer."""
        if self.keeps is Keeps.STATE:
            return 1
        return tokens - self.first_block(tokens) * self.block_size
