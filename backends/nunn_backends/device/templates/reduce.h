/* out[k] = the sum or the largest of `count` values, with a group for each k. */
KERNEL run(ARRAY(const real, from), ARRAY(real, out), int count, int group_step, int step,
           int largest) {
    SHARED real values[THREADS];
    from += from_at + (int64)GROUP * group_step;
    real own = largest ? from[0] : 0;
    EACH(k, count) {
        const real value = from[(int64)k * step];
        own = largest ? op_maximum(own, value) : own + value;
    }
    own = combine(values, own, largest);
    if (THREAD == 0) out[out_at + GROUP] = own;
}
