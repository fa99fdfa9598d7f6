"""Characters that every output format must escape."""

# Controls, bidirectional overrides, and the two noncharacters that XML forbids.
UNPRINTABLE_CODE_POINTS = (
    *range(0x20),
    *range(0x7F, 0xA0),
    *range(0x2028, 0x202F),
    *range(0x2066, 0x206A),
    0xFFFE,
    0xFFFF,
)
# Python decodes each invalid byte of a file name to a surrogate, which UTF-8 cannot encode.
SURROGATE_ESCAPES = {0xDC00 + byte: f"\\x{byte:02x}" for byte in range(0x80, 0x100)}
