/* out[k] = the sum of squares of every `groups`-th chunk from the k-th, with a group for each k. */
KERNEL run(ARRAY(const real, from), ARRAY(real, out), int count, int groups) {
    SHARED real values[THREADS];
    OPEN(from);
    real own = 0;
    for (int64 start = (int64)GROUP * CHUNK; start < count; start += (int64)groups * CHUNK) {
        real of_chunk = 0;
        EACH(k, min(CHUNK, (int)(count - start))) of_chunk += from[start + k] * from[start + k];
        own += of_chunk;
    }
    own = combine(values, own, false);
    if (THREAD == 0) out[out_at + GROUP] = own;
}
