"""The backends that ship with nunn. It finds them by entry point, as it would anyone's."""
