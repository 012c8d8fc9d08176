/* Copies one step's `count` values from or to a staging area. The cursor counts the steps. */
KERNEL run(ARRAY(const real, from), ARRAY(real, to), ARRAY(const unsigned, cursor), int count,
           int from_step, int to_step) {
    const int64 step = cursor[cursor_at], first = (int64)GROUP * CHUNK;
    from += from_at + step * from_step + first;
    to += to_at + step * to_step + first;
    EACH(k, min(CHUNK, count - GROUP * CHUNK)) to[k] = from[k];
}
