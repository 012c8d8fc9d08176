"""MurmurHash3, the usual hash for features. ONNX Runtime has it too."""

import struct


def murmur(text: str, seed: int) -> str:
    """The 32-bit MurmurHash3 of a text's UTF-8, as eight hexadecimal digits."""
    data, mask = text.encode(errors="replace"), 0xFFFFFFFF
    padded = data + bytes(4 - len(data) % 4)
    state = seed
    for place, (word,) in enumerate(struct.iter_unpack("<I", padded)):
        word = word * 0xCC9E2D51 & mask
        state ^= (word << 15 | word >> 17) * 0x1B873593 & mask
        if place < len(data) // 4:  # the last word, which is not a whole one, is not mixed in
            state = ((state << 13 | state >> 19) * 5 + 0xE6546B64) & mask
    state ^= len(data)
    state = (state ^ state >> 16) * 0x85EBCA6B & mask
    state = (state ^ state >> 13) * 0xC2B2AE35 & mask
    return f"{state ^ state >> 16:08x}"
