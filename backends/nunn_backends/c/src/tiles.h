/* The one table of tile and block sizes. */
#pragma once
#include <stdlib.h>
#define TUNE(name, value)                                                                          \
    ({                                                                                             \
        static int t_ = -1;                                                                        \
        if (t_ < 0) t_ = getenv(name) ? atoi(getenv(name)) : value;                                \
        t_;                                                                                        \
    })

/* A dense tile is up to TILE_VECTORS wide and holds up to TILE_SUMS vectors in registers.
 * A sparse tile is one row of up to SPARSE_VECTORS. */
#if defined(__AVX512F__)
#define VECTOR_BYTES 64
enum { TILE_VECTORS = 4, TILE_SUMS = 24, SPARSE_VECTORS = 12 };
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
enum { TILE_VECTORS = 2, TILE_SUMS = 12, SPARSE_VECTORS = 12 };
#elif defined(NUNN_NEON)
#define VECTOR_BYTES 16
enum { TILE_VECTORS = 4, TILE_SUMS = 20, SPARSE_VECTORS = 12 };
#else
#define VECTOR_BYTES 16
enum { TILE_VECTORS = 2, TILE_SUMS = 10, SPARSE_VECTORS = 12 };
#endif

enum {
    TILE_ROWS = 8,   /* at most: each row takes an address register */
    ROW_BLOCK = 264, /* rows and depth of the part of A that stays in the L2 cache */
    DEPTH_BLOCK = 256,
    STREAM_DEPTH = 32, /* for few rows, where B streams through the cache once */
    STREAM_ROWS = 24,
    PACK_ROWS = 96, /* from here a strided panel of B is worth copying */
    DOT_LIMIT = 3,  /* up to this many rows or columns, dot products beat transposing */
    L1_BYTES = 32 * 1024,
    SPARSE_INPUT_PERCENT = 40, /* inputs with fewer non-zeros than this skip their zeros */
    SPARSE_MIN_COLUMNS = 32,
    PREFETCH_LINES = 3,
    COAST_VECTORS = 5,
    INFER_ROWS = 192, /* rows that go through all the layers together */
    INTERPRETER_VECTORS = 16
};
