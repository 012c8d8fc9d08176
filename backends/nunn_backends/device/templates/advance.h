/* Ends a recorded step. */
KERNEL run(ARRAY(unsigned, cursor)) {
    if (THREAD == 0) cursor[cursor_at] += 1;
}
