/* The table that each build of kernels.c fills in. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "api.h"

struct Kernels {
    int lanes;
    size_t (*stride)(int);
    __typeof__(nunn_slot_size) *slot_size;
    __typeof__(nunn_exchange) *exchange;
    __typeof__(nunn_embedding_at) *embedding_at;
    __typeof__(nunn_bags_at) *bags_at;
    __typeof__(nunn_tables_bytes) *tables_bytes;
    __typeof__(nunn_fill_tables) *fill_tables;
    __typeof__(nunn_state_is_finite) *state_is_finite;
    __typeof__(nunn_train_bytes) *train_bytes;
    __typeof__(nunn_train) *train;
    __typeof__(nunn_infer_bytes) *infer_bytes;
    __typeof__(nunn_infer) *infer;
    __typeof__(nunn_routine_bytes) *routine_bytes;
    __typeof__(nunn_run_routine) *run_routine;
    __typeof__(nunn_replay) *replay;
    void (*multiply)(int, int, int, const void *, int, const void *, int, void *, void *);
    void (*map)(const Formula *, size_t, void **, void **);
};
